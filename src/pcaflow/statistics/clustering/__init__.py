"""Clustering of the scores: Ward's method, k-means, the test of separation, and bootstrap stability."""
