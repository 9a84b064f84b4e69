"""Read Parquet files, in place or after conversion."""
