# It has the lowest priority, so that it runs beside the slowest job, plot_components, which does not need it.
rule project:
    """Compute the scores of one batch of shards."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        model=ancient("<analysis>/model.json"),
        axes=ancient("<analysis>/steps/axes.npy"),
        fingerprint=track_changes("project"),
    output:
        score_part="<analysis>/steps/scores/{batch}.parquet",
        score_moments="<analysis>/steps/scores/{batch}.moments.npy",
        record="<state>/records/project.{batch}.json",
    log:
        "<analysis>/logs/project.{batch}.log",
    conda:
        ENVIRONMENT
    threads: estimate_threads
    resources:
        **estimate_resources(reads_rows=True),
    params:
        shards=get_job_shards,
        layout=get_row_layout,
    shell:
        run_script("scripts/project.py")


rule check_scores:
    """Check that the scores' variances are the eigenvalues, and only then publish the scores."""
    input:
        model=ancient("<analysis>/model.json"),
        axes=ancient("<analysis>/steps/axes.npy"),
        score_part=expand_batches("<analysis>/steps/scores/{batch}.parquet"),
        score_moments=expand_batches("<analysis>/steps/scores/{batch}.moments.npy"),
        fingerprint=track_changes("check_scores"),
    output:
        scores="<analysis>/scores.parquet",
        score_checks="<analysis>/steps/score_checks.json",
        record="<state>/records/check_scores.json",
    log:
        "<analysis>/logs/check_scores.log",
    pathvars:
        **ONE_BATCH,
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(),
    shell:
        run_script("scripts/check_scores.py")


# With several batches, scores.parquet is a directory of parts.
use rule check_scores as check_partitioned_scores with:
    output:
        scores=directory("<analysis>/scores.parquet"),
        score_checks="<analysis>/steps/score_checks.json",
        record="<state>/records/check_scores.json",
    pathvars:
        **SEVERAL_BATCHES,
