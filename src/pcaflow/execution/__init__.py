"""Content-based reruns and job execution, on Snakemake's public API."""
