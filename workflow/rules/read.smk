rule read:
    """Convert one shard of the source to Parquet: transposed, pivoted and joined if so set, without excluded values."""
    input:
        source=list_source_files,
        metadata=include_if(has_metadata, "metadata"),
        fingerprint=track_changes("read"),
    output:
        converted="<analysis>/steps/read/{shard}.parquet",
        reading="<analysis>/steps/read/{shard}.json",
        record="<state>/records/read.{shard}.json",
    log:
        "<analysis>/logs/read.{shard}.log",
    cache: workflow_run.uses_cache
    group:
        "pca_shard"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        options=get_read_options,
        splits=get_shard_splits,
        cache_key=compute_cache_key("read"),
    shell:
        run_script("scripts/read.py")


# A shard group is many small files. Each output is then a directory, with one file for each of them.
use rule read as read_shard_group with:
    output:
        converted=directory("<analysis>/steps/read/{shard}.parquet"),
        reading=directory("<analysis>/steps/read/{shard}.json"),
        record="<state>/records/read.{shard}.json",
    wildcard_constraints:
        shard=SHARD_GROUP,
