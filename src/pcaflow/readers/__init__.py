"""Convert a source file, URL, array or data frame to a table."""
