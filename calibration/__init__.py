"""Simulations that measure each statistic against planted truth. Run them with `make calibration`."""
