"""Read and write the results directory, and migrate older formats."""
