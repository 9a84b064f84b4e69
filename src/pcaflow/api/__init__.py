"""PCA in Python, on the workflow's own inference, preprocessing, solver and checks. See docs/python.md."""
