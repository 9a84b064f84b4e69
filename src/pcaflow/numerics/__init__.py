"""PCA on arrays, independent of files, settings and Snakemake."""
