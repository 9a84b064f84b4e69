rule run_parallel_analysis:
    """Horn's parallel analysis. It reads the rows only of a wide table that the sample does not cover."""
    input:
        **RAW_SAMPLE_INPUTS,
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        sample=ancient("<analysis>/steps/sample.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        sample_rows=ancient("<analysis>/steps/sample_rows.parquet"),
        extremes=ancient("<analysis>/steps/extremes.npy"),
        gram=include_if(has_preprocessing, "<analysis>/steps/gram.npy"),
        fingerprint=track_changes("run_parallel_analysis"),
    output:
        parallel="<analysis>/steps/parallel.json",
        record="<state>/records/run_parallel_analysis.json",
    log:
        "<analysis>/logs/run_parallel_analysis.log",
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        permutations=get_setting("permutations"),
        selects=define_param(selects_by_parallel),
        refit=get_refit_settings,
        layout=get_row_layout,
    shell:
        run_script("scripts/run_parallel_analysis.py")


rule cross_validate_components:
    """Compute the error of held-out values, for each number of components."""
    input:
        **RAW_SAMPLE_INPUTS,
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        sample=ancient("<analysis>/steps/sample.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        sample_rows=ancient("<analysis>/steps/sample_rows.parquet"),
        fingerprint=track_changes("cross_validate_components"),
    output:
        cross_validation="<analysis>/steps/cross_validation.json",
        record="<state>/records/cross_validate_components.json",
    log:
        "<analysis>/logs/cross_validate_components.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        refit=get_refit_settings,
        layout=get_row_layout,
    shell:
        run_script("scripts/cross_validate_components.py")


rule bootstrap_intervals:
    """Compute bootstrap intervals for the explained variance ratios and the loadings."""
    input:
        **RAW_SAMPLE_INPUTS,
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        model=ancient("<analysis>/model.json"),
        sample=ancient("<analysis>/steps/sample.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        sample_rows=ancient("<analysis>/steps/sample_rows.parquet"),
        moments=ancient("<analysis>/steps/moments.npy"),
        group_sums=expand_batches("<analysis>/steps/survey/{batch}.sums.npy"),
        fingerprint=track_changes("bootstrap_intervals"),
    output:
        stability="<analysis>/steps/stability.json",
        interval_tables=declare_optional_outputs(
            "bootstrap_intervals",
            share_intervals="<analysis>/variance_intervals.csv",
            loadings_lower="<analysis>/loadings_lower.csv",
            loadings_upper="<analysis>/loadings_upper.csv",
        ),
        record="<state>/records/bootstrap_intervals.json",
    log:
        "<analysis>/logs/bootstrap_intervals.log",
    priority: 1
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        resamples=get_setting("resamples"),
        refit=get_refit_settings,
        layout=get_row_layout,
    shell:
        run_script("scripts/bootstrap_intervals.py")


rule compare:
    """Compare the reconstruction error with scikit-learn's and with that of an uncentered PCA."""
    input:
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        verification=ancient("<analysis>/verification.json"),
        model=include_if(selects_by_rule, "<analysis>/model.json"),
        gram=include_if(runs_textbook_solver, "<analysis>/steps/gram.npy"),
        vectors=include_if(runs_textbook_solver, "<analysis>/steps/eigenvectors.npy"),
        sample=ancient("<analysis>/steps/sample.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        sample_rows=ancient("<analysis>/steps/sample_rows.parquet"),
        fingerprint=track_changes("compare"),
    output:
        comparison="<analysis>/comparison.csv",
        comparison_facts="<analysis>/steps/comparison.json",
        record="<state>/records/compare.json",
    log:
        "<analysis>/logs/compare.log",
    priority: 1
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        components=get_solved_components,
        textbook=define_param(runs_textbook_solver),
    shell:
        run_script("scripts/compare.py")


rule interpret_components:
    """Compute loadings, contributions, cos² and communalities, and apply the retention rules."""
    input:
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        model=ancient("<analysis>/model.json"),
        parallel=ancient("<analysis>/steps/parallel.json"),
        cross_validation=include_if(selects_by_cv, "<analysis>/steps/cross_validation.json"),
        fingerprint=track_changes("interpret_components"),
    output:
        loadings="<analysis>/loadings.csv",
        contributions="<analysis>/contributions.csv",
        cos2="<analysis>/cos2.csv",
        communalities="<analysis>/communalities.csv",
        retention="<analysis>/retention.csv",
        interpretation="<analysis>/steps/interpretation.json",
        record="<state>/records/interpret_components.json",
    log:
        "<analysis>/logs/interpret_components.log",
    priority: 3
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        varimax=get_setting("varimax"),
        oblimin=get_setting("oblimin"),
    shell:
        run_script("scripts/interpret_components.py")


rule write_rotated_loadings:
    """Under `varimax` or `oblimin`: write the rotated loadings."""
    input:
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        model=ancient("<analysis>/model.json"),
        fingerprint=track_changes("write_rotated_loadings"),
    output:
        rotated_loadings="<analysis>/{rotation}.csv",
        record="<state>/records/write_rotated_loadings.{rotation}.json",
    log:
        "<analysis>/logs/write_rotated_loadings.{rotation}.log",
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    shell:
        run_script("scripts/write_rotated_loadings.py")
