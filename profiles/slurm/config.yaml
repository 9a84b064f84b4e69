# snakemake --profile profiles/slurm [--configfile my.yaml]. docs/clusters.md covers site configuration.
executor: slurm
jobs: 100
retries: 2 # each doubles the job's memory and run time
latency-wait: 60
