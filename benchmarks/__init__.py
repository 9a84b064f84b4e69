"""Side-by-side timings on synthetic data. Run `make bench`, or `make bench ONLY="nata small"`."""
