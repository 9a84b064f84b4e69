rule fit_clusters:
    """Under `clusters`: cluster the scores by Ward's method and k-means. The model stores the centers."""
    input:
        verification=ancient("<analysis>/verification.json"),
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
        parallel=include_if(selects_by_parallel, "<analysis>/steps/parallel.json"),
        cross_validation=include_if(selects_by_cv, "<analysis>/steps/cross_validation.json"),
        fingerprint=track_changes("fit_clusters"),
    output:
        clustering="<analysis>/steps/clustering.json",
        record="<state>/records/fit_clusters.json",
    log:
        "<analysis>/logs/fit_clusters.log",
    priority: 2
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        clusters=get_setting("clusters"),
        components=get_setting("components"),
        resamples=get_setting("resamples"),
        seed=get_setting("seed"),
        layout=get_row_layout,
    shell:
        run_script("scripts/fit_clusters.py")


rule describe_clusters:
    """Under `clusters`: list each cluster's size, stability, distinguishing variables and labels, and typical rows."""
    input:
        rows=list_row_files,
        reading=list_read_metadata_files,
        table=ancient("<analysis>/steps/table.json"),
        model=ancient("<analysis>/model.json"),
        axes=ancient("<analysis>/steps/axes.npy"),
        clustering=ancient("<analysis>/steps/clustering.json"),
        fingerprint=track_changes("describe_clusters"),
    output:
        cluster_summary="<analysis>/clusters.csv",
        cluster_variables="<analysis>/cluster_variables.csv",
        cluster_descriptions="<analysis>/steps/cluster_descriptions.json",
        record="<state>/records/describe_clusters.json",
    log:
        "<analysis>/logs/describe_clusters.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    params:
        layout=get_row_layout,
    shell:
        run_script("scripts/describe_clusters.py")
