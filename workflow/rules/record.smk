rule manifest:
    """Record the checksum, origin and settings of every artifact."""
    input:
        scores=ancient("<analysis>/scores.parquet"),
        page=include_with_report("<analysis>/report.html"),
        workbook=include_with_report("<analysis>/results.xlsx"),
        set_aside=include_if(is_robust, "<analysis>/set_aside.csv"),
        cluster_summary=include_if(has_clusters, "<analysis>/clusters.csv"),
        sensitivity=include_if(has_sensitivity, "<analysis>/sensitivity.csv"),
        artifacts=list_artifacts,
        sources=list_sources,
        fingerprint=track_changes("manifest"),
    output:
        manifest="<analysis>/manifest.json",
        record="<state>/records/manifest.json",
    log:
        "<analysis>/logs/manifest.log",
    group:
        "pca_finish"
    conda:
        ENVIRONMENT
    threads: estimate_threads
    resources:
        **estimate_resources(reads_rows=True),
    params:
        name=get_plan_attribute("name"),
        settings=get_plan_attribute("settings"),
        shards=get_plan_attribute("shards"),
        batches=get_plan_attribute("batches"),
        is_glob=get_plan_attribute("is_glob"),
        shard_groups=get_plan_attribute("shard_groups"),
        runs_textbook_solver=get_plan_attribute("runs_textbook_solver"),
        versions=get_scheduler_versions(),
    shell:
        run_script("scripts/manifest.py")


rule write_crate:
    """On request: pack one analysis as a Workflow Run RO-Crate, with a README."""
    input:
        manifest=ancient("<analysis>/manifest.json"),
        artifacts=list_artifacts,
        fingerprint=track_changes("write_crate"),
    output:
        crate="<analysis>/ro-crate.zip",
        record="<state>/records/write_crate.json",
    log:
        "<analysis>/logs/write_crate.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources(reads_rows=True),
    shell:
        run_script("scripts/write_crate.py")


rule archive:
    """Pack every analysis that the config builds."""
    input:
        list_built_files("ro-crate.zip"),
        list_index,
    localrule: True


rule link_optional_output:
    """Serve a request by name for a file that only some tables have. Its own rule has normally linked it already."""
    input:
        get_optional_directory,
    output:
        update("<analysis>/{optional_file}"),
    log:
        "<state>/logs/{optional_file}.log",
    wildcard_constraints:
        optional_file=join_alternatives(functions.get_optional_paths()),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        """
        if [ ! -e {input:q}/{wildcards.optional_file:q} ]; then
            echo pcaflow: error: {wildcards.analysis:q}: This analysis has no {wildcards.optional_file:q}. | tee {log:q} >&2
            exit 1
        fi
        [ -e {output:q} ] || cp {input:q}/{wildcards.optional_file:q} {output:q}
        """
