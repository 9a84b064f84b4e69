"""Infer a table's schema, and match new rows to a stored schema."""
