"""Fingerprints of files, code and libraries. The Snakefile imports this package, so it avoids slow imports."""
