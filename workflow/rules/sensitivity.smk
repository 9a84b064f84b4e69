# A variant is fitted by the rules of the analysis, under its own settings, from the shards that the analysis has read.
# Its files are optional outputs in steps/variants/{variant}/, since an automatic variant may fail. Only a job's status
# is always written: after a failure it holds the reason, and the later jobs pass it on.


include: "sensitivity_functions.smk"


rule clean_variant:
    """Select a variant's rows and columns."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        raw_moments=ancient("<analysis>/steps/raw_moments.npy"),
        dropped=ancient("<analysis>/dropped_rows.csv"),
        model=include_if(drops_influential_rows, "<analysis>/model.json"),
        axes=include_if(drops_influential_rows, "<analysis>/steps/axes.npy"),
        fingerprint=track_changes("clean_variant"),
    output:
        **declare_variant_outputs(
            "clean_variant", table="table.json", raw_moments="raw_moments.npy", dropped="dropped_rows.csv"
        ),
    log:
        "<analysis>/logs/clean_variant.{variant}.log",
    priority: 1
    group:
        "pca_variant"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        status=define_param(lambda job: job.variant.status),
        automatic_keys=define_param(lambda job: job.variant.automatic_keys),
        cleaning=get_variant_cleaning,
        layout=get_row_layout,
    shell:
        run_script("scripts/clean_variant.py")


use rule prepare as prepare_for_variant with:
    input:
        **redirect_inputs("prepare"),
    output:
        **redirect_outputs("prepare"),
    log:
        "<analysis>/logs/prepare_for_variant.{variant}.log",
    priority: 1
    group:
        "pca_variant"


use rule measure as measure_for_variant with:
    input:
        **redirect_inputs("measure"),
    output:
        **redirect_outputs("measure"),
    log:
        "<analysis>/logs/measure_for_variant.{variant}.log",
    priority: 1
    group:
        "pca_variant"


use rule scale as scale_for_variant with:
    input:
        **redirect_inputs("scale"),
    output:
        **redirect_outputs("scale"),
    log:
        "<analysis>/logs/scale_for_variant.{variant}.log",
    priority: 1
    group:
        "pca_variant"


use rule gram as gram_for_variant with:
    input:
        **redirect_inputs("gram"),
    output:
        **redirect_outputs("gram"),
    log:
        "<analysis>/logs/gram_for_variant.{variant}.log",
    cache: False  # a shared cache restores no optional output
    priority: 1
    group:
        "pca_variant"
    params:
        cache_key="",


use rule eigen as eigen_for_variant with:
    input:
        **redirect_inputs("eigen"),
    output:
        **redirect_outputs("eigen"),
    log:
        "<analysis>/logs/eigen_for_variant.{variant}.log",
    cache: False  # a shared cache restores no optional output
    priority: 1
    group:
        "pca_variant"
    params:
        components=None,  # a match may lie beyond the components that the analysis retains
        cache_key="",


use rule verify as verify_for_variant with:
    input:
        **redirect_inputs("verify"),
    output:
        **redirect_outputs("verify"),
    log:
        "<analysis>/logs/verify_for_variant.{variant}.log",
    priority: 1
    group:
        "pca_variant"


rule score_variant:
    """Score the rows on a variant's leading components, and check the scores. A variant needs no control limits."""
    input:
        **select_variant_files(*FIT_FILES),
        rows=list_row_files,
        reading=list_read_metadata_files,
        fingerprint=track_changes("score_variant"),
    output:
        **declare_variant_outputs(
            "score_variant", variant_scores="scores.parquet", score_checks="score_checks.json", loadings="loadings.csv"
        ),
    log:
        "<analysis>/logs/score_variant.{variant}.log",
    priority: 1
    group:
        "pca_variant"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        layout=get_row_layout,
    shell:
        run_script("scripts/score_variant.py")


rule compare_variants:
    """Match the components of each variant with those of the analysis, and compare the rows' ranks."""
    input:
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        model=ancient("<analysis>/model.json"),
        scores=ancient("<analysis>/scores.parquet"),
        variant_status=expand_variants("status"),
        variant_table=expand_variants("table"),
        variant_scaling=expand_variants("scaling"),
        variant_eigenvalues=expand_variants("eigenvalues"),
        variant_loadings=expand_variants("loadings"),
        variant_scores=expand_variants("variant_scores"),
        fingerprint=track_changes("compare_variants"),
    output:
        sensitivity="<analysis>/sensitivity.csv",
        rank_ranges="<analysis>/rank_ranges.parquet",
        sensitivity_summary="<analysis>/steps/sensitivity.json",
        record="<state>/records/compare_variants.json",
    log:
        "<analysis>/logs/compare_variants.log",
    priority: 1
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        statuses=define_param(lambda job: [[name, variant.status] for name, variant in job.plan.variants.items()]),
    shell:
        run_script("scripts/compare_variants.py")


rule plot_sensitivity:
    """Plot the agreement of each component with its match in each variant."""
    input:
        sensitivity_summary=ancient("<analysis>/steps/sensitivity.json"),
        fingerprint=track_changes("plot_sensitivity"),
    output:
        sensitivity_svg=add_to_report("<analysis>/figures/sensitivity.svg", "Checks"),
        sensitivity_png="<analysis>/figures/sensitivity.png",
        record="<state>/records/plot_sensitivity.json",
    log:
        "<analysis>/logs/plot_sensitivity.log",
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        synthetic=get_setting("synthetic"),
    shell:
        run_script("scripts/plot_sensitivity.py")
