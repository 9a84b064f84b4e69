"""Plotting functions, which take arrays and dataclasses and return a matplotlib figure."""
