"""Audit a results directory, and compare two results directories."""
