"""Transpose, pivot and join tables."""
