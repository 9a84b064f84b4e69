"""Interpretation, component selection and outlier diagnostics of a fitted PCA, on arrays."""
