include: "workflow/Snakefile"


# Snakemake takes the default target from this file alone.
rule default:
    input:
        rules.all.input,
    localrule: True
