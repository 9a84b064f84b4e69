"""The `pcaflow` command."""
