rule summarize_rows:
    """Compute T² and Q for each row of one batch, and sum its rows by label, county and bootstrap group."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        model=ancient("<analysis>/model.json"),
        fingerprint=track_changes("summarize_rows"),
    output:
        distance_part="<analysis>/steps/rows/{batch}.parquet",
        tally="<analysis>/steps/survey/{batch}.json",
        top_part="<analysis>/steps/survey/{batch}.top.json",
        label_sums="<analysis>/steps/survey/{batch}.labels.json",
        county_sums="<analysis>/steps/survey/{batch}.counties.json",
        group_sums="<analysis>/steps/survey/{batch}.sums.npy",
        record="<state>/records/summarize_rows.{batch}.json",
    log:
        "<analysis>/logs/summarize_rows.{batch}.log",
    priority: 1
    conda:
        ENVIRONMENT
    threads: estimate_threads
    resources:
        **estimate_resources(reads_rows=True),
    params:
        seed=get_setting("seed"),
        resamples=get_setting("resamples"),
        counties=get_county_label,
        shards=get_job_shards,
        layout=get_row_layout,
    shell:
        run_script("scripts/summarize_rows.py")


rule merge_row_statistics:
    """Merge the batches' T², Q and label sums: outliers, influential rows, supplementary variables and label tests."""
    input:
        **RAW_SAMPLE_INPUTS,
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        eigenvalues=ancient("<analysis>/steps/eigenvalues.npy"),
        axes=ancient("<analysis>/steps/axes.npy"),
        gram_facts=ancient("<analysis>/steps/gram.json"),
        gram=ancient("<analysis>/steps/gram.npy"),
        factor=ancient("<analysis>/steps/factor.npy"),
        row_weights=ancient("<analysis>/steps/row_weights.npy"),
        verification=ancient("<analysis>/verification.json"),
        model=ancient("<analysis>/model.json"),
        distance_part=expand_batches("<analysis>/steps/rows/{batch}.parquet"),
        tally=expand_batches("<analysis>/steps/survey/{batch}.json"),
        top_part=expand_batches("<analysis>/steps/survey/{batch}.top.json"),
        label_sums=expand_batches("<analysis>/steps/survey/{batch}.labels.json"),
        sample=ancient("<analysis>/steps/sample.npy"),
        sample_rows=ancient("<analysis>/steps/sample_rows.parquet"),
        fingerprint=track_changes("merge_row_statistics"),
    output:
        distances="<analysis>/rows.parquet",
        outliers="<analysis>/outliers.csv",
        top_rows="<analysis>/top_rows.csv",
        diagnosis="<analysis>/steps/diagnosis.json",
        supplement="<analysis>/steps/supplement.json",
        row_statistics_tables=declare_optional_outputs(
            "merge_row_statistics",
            supplementary="<analysis>/supplementary.csv",
            groups="<analysis>/groups.csv",
            eta_squared="<analysis>/eta_squared.csv",
        ),
        record="<state>/records/merge_row_statistics.json",
    log:
        "<analysis>/logs/merge_row_statistics.log",
    pathvars:
        **ONE_BATCH,
    priority: 1
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        counties=get_county_label,
        synthetic=get_setting("synthetic"),
        prepared=get_recommendation_settings,
        refit=get_refit_settings,
        layout=get_row_layout,
    shell:
        run_script("scripts/merge_row_statistics.py")


# With several batches, rows.parquet is a directory of parts.
use rule merge_row_statistics as merge_partitioned_row_statistics with:
    output:
        distances=directory("<analysis>/rows.parquet"),
        outliers="<analysis>/outliers.csv",
        top_rows="<analysis>/top_rows.csv",
        diagnosis="<analysis>/steps/diagnosis.json",
        supplement="<analysis>/steps/supplement.json",
        row_statistics_tables=declare_optional_outputs(
            "merge_row_statistics",
            supplementary="<analysis>/supplementary.csv",
            groups="<analysis>/groups.csv",
            eta_squared="<analysis>/eta_squared.csv",
        ),
        record="<state>/records/merge_row_statistics.json",
    pathvars:
        **SEVERAL_BATCHES,


rule draw_sample:
    """Draw one batch's part of the seeded sample."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        moments=ancient("<analysis>/steps/moments.npy"),
        fingerprint=track_changes("draw_sample"),
    output:
        drawn="<analysis>/steps/draw/{batch}.npy",
        drawn_rows="<analysis>/steps/draw/{batch}.parquet",
        drawn_extremes="<analysis>/steps/draw/{batch}.extremes.npy",
        record="<state>/records/draw_sample.{batch}.json",
    log:
        "<analysis>/logs/draw_sample.{batch}.log",
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        seed=get_setting("seed"),
        shards=get_job_shards,
        layout=get_row_layout,
    shell:
        run_script("scripts/draw_sample.py")


rule merge_sample:
    """Merge the sample that plots, permutations and the comparison use."""
    input:
        drawn=expand_batches("<analysis>/steps/draw/{batch}.npy"),
        drawn_rows=expand_batches("<analysis>/steps/draw/{batch}.parquet"),
        drawn_extremes=expand_batches("<analysis>/steps/draw/{batch}.extremes.npy"),
        fingerprint=track_changes("merge_sample"),
    output:
        sample="<analysis>/steps/sample.npy",
        sample_rows="<analysis>/steps/sample_rows.parquet",
        extremes="<analysis>/steps/extremes.npy",
        record="<state>/records/merge_sample.json",
    log:
        "<analysis>/logs/merge_sample.log",
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    shell:
        run_script("scripts/merge_sample.py")
