"""Read SPSS, Stata and SAS files."""
