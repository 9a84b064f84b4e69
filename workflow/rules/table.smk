rule scan:
    """Profile the columns of one shard or shard group, list its dropped rows, and compute the moments of the others."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        fingerprint=track_changes("scan"),
    output:
        scan="<analysis>/steps/scan/{shard}.json",
        scan_moments="<analysis>/steps/scan/{shard}.moments.npy",
        ledger="<analysis>/steps/scan/{shard}.dropped.parquet",
        record="<state>/records/scan.{shard}.json",
    log:
        "<analysis>/logs/scan.{shard}.log",
    wildcard_constraints:
        shard=r"[\w.-]+",
    cache: workflow_run.uses_cache
    priority: 1
    group:
        "pca_shard"
    conda:
        ENVIRONMENT
    threads: estimate_threads
    resources:
        **estimate_resources(reads_rows=True),
    params:
        labels=get_setting("labels"),
        exclude=get_setting("exclude"),
        include=get_setting("include"),
        variables=get_setting("variables"),
        categories=get_setting("categories"),
        supplementary=get_setting("supplementary"),
        weights=get_setting("weights"),
        drop_rows=get_setting("drop_rows"),
        keep_rows=get_setting("keep_rows"),
        missing=get_setting("missing"),
        missing_values=get_setting("missing_values"),
        flags=get_setting("flags"),
        top=get_setting("top"),
        one_of_many=has_several_shards,
        layout=get_row_layout,
        shards=get_job_shards,
        cache_key=compute_cache_key("scan"),
    shell:
        run_script("scripts/scan.py")


rule clean:
    """Infer the role of each column and row, or ask, and merge the shards' moments and dropped rows."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        scan=expand_scans("<analysis>/steps/scan/{shard}.json"),
        scan_moments=expand_scans("<analysis>/steps/scan/{shard}.moments.npy"),
        ledger=expand_scans("<analysis>/steps/scan/{shard}.dropped.parquet"),
        fingerprint=track_changes("clean"),
    output:
        table="<analysis>/steps/table.json",
        raw_moments="<analysis>/steps/raw_moments.npy",
        dropped="<analysis>/dropped_rows.csv",
        record="<state>/records/clean.json",
    log:
        "<analysis>/logs/clean.log",
    group:
        get_cleaning_group
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    params:
        labels=get_setting("labels"),
        exclude=get_setting("exclude"),
        include=get_setting("include"),
        variables=get_setting("variables"),
        categories=get_setting("categories"),
        supplementary=get_setting("supplementary"),
        weights=get_setting("weights"),
        drop_rows=get_setting("drop_rows"),
        keep_rows=get_setting("keep_rows"),
        missing=get_setting("missing"),
        missing_values=get_setting("missing_values"),
        flags=get_setting("flags"),
        top=get_setting("top"),
        nondetects=get_setting("nondetects"),
        summary_rows=get_setting("summary_rows"),
        gap_codes=get_setting("gap_codes"),
        samples=get_setting("samples"),
        pivot=get_setting("pivot"),
        max_dropped=get_setting("max_dropped"),
        files=get_shard_file_names,
        layout=get_row_layout,
    shell:
        run_script("scripts/clean.py")
