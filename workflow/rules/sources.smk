rule download:
    """Fetch a source from its mirrors. It runs on the submitting host, which has the network."""
    input:
        fingerprint=track_changes("download"),
    output:
        source=RESULTS / "_sources/{key}/{file}",
        record=RESULTS / ".pcaflow/_sources/{key}/records/download.{file}.json",
    log:
        RESULTS / "_sources/{key}/{file}.log",
    wildcard_constraints:
        key=match_sources("download"),
        file=r"[^/]+(?<!\.log)",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        mirrors=get_setting("source"),
        sha256=get_setting("sha256"),
        shards=get_plan_attribute("shards"),
    shell:
        run_script("scripts/download.py")


rule generate:
    """Write a synthetic example."""
    input:
        fingerprint=track_changes("generate"),
    output:
        source=RESULTS / "_sources/{key}/{file}",
        record=RESULTS / ".pcaflow/_sources/{key}/records/generate.{file}.json",
    log:
        RESULTS / "_sources/{key}/{file}.log",
    wildcard_constraints:
        key=match_sources("generate"),
        file=r"[^/]+(?<!\.log)",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        run_script("scripts/generate.py")
