rule prepare:
    """Fit the preprocessing that turns a row into a vector."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        fingerprint=track_changes("prepare"),
    output:
        recipe="<analysis>/steps/recipe.json",
        preparation="<analysis>/steps/preparation.json",
        record="<state>/records/prepare.json",
    log:
        "<analysis>/logs/prepare.log",
    group:
        get_cleaning_group
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        settings=get_preprocessor_settings,
        layout=get_row_layout,
    shell:
        run_script("scripts/prepare.py")


rule measure:
    """Compute the moments of one batch's preprocessed rows. It runs only if a preprocessing method is set."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        fingerprint=track_changes("measure"),
    output:
        measured="<analysis>/steps/measure/{batch}.npy",
        record="<state>/records/measure.{batch}.json",
    log:
        "<analysis>/logs/measure.{batch}.log",
    conda:
        ENVIRONMENT
    threads: estimate_threads
    resources:
        **estimate_resources(reads_rows=True),
    params:
        shards=get_job_shards,
        layout=get_row_layout,
    shell:
        run_script("scripts/measure.py")


rule draw_raw_sample:
    """Draw one batch's rows of the seeded sample of raw rows. It runs only if a preprocessing method is set."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        fingerprint=track_changes("draw_raw_sample"),
    output:
        raw_values="<analysis>/steps/raw_sample/{batch}.npy",
        raw_censoring="<analysis>/steps/raw_sample/{batch}.censoring.npy",
        raw_columns="<analysis>/steps/raw_sample/{batch}.parquet",
        record="<state>/records/draw_raw_sample.{batch}.json",
    log:
        "<analysis>/logs/draw_raw_sample.{batch}.log",
    conda:
        ENVIRONMENT
    threads: estimate_threads
    resources:
        **estimate_resources(reads_rows=True),
    params:
        seed=get_setting("seed"),
        shards=get_job_shards,
        layout=get_row_layout,
    shell:
        run_script("scripts/draw_raw_sample.py")


rule scale:
    """Compute each column's center and scale."""
    input:
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        raw_moments=ancient("<analysis>/steps/raw_moments.npy"),
        measured=include_if(has_preprocessing, expand_batches("<analysis>/steps/measure/{batch}.npy")),
        fingerprint=track_changes("scale"),
    output:
        moments="<analysis>/steps/moments.npy",
        scaling="<analysis>/steps/scaling.json",
        columns="<analysis>/columns.csv",
        record="<state>/records/scale.json",
    log:
        "<analysis>/logs/scale.log",
    group:
        "pca_fit"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        scaling=get_setting("scaling"),
    shell:
        run_script("scripts/scale.py")


rule write_set_aside_rows:
    """Under `robust`: list the rows that are not inliers."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        fingerprint=track_changes("write_set_aside_rows"),
    output:
        set_aside="<analysis>/set_aside.csv",
        record="<state>/records/write_set_aside_rows.json",
    log:
        "<analysis>/logs/write_set_aside_rows.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        layout=get_row_layout,
    shell:
        run_script("scripts/write_set_aside_rows.py")


rule write_cleaned_table:
    """On request: the retained rows, after preprocessing."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        fingerprint=track_changes("write_cleaned_table"),
    output:
        cleaned="<analysis>/cleaned.parquet",
        record="<state>/records/write_cleaned_table.json",
    log:
        "<analysis>/logs/write_cleaned_table.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        layout=get_row_layout,
    shell:
        run_script("scripts/write_cleaned_table.py")


rule write_scaled_table:
    """On request: the matrix Z that is decomposed."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        recipe=ancient("<analysis>/steps/recipe.json"),
        scaling=ancient("<analysis>/steps/scaling.json"),
        fingerprint=track_changes("write_scaled_table"),
    output:
        scaled="<analysis>/scaled.parquet",
        record="<state>/records/write_scaled_table.json",
    log:
        "<analysis>/logs/write_scaled_table.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        layout=get_row_layout,
    shell:
        run_script("scripts/write_scaled_table.py")
