"""One module per statistic. Each defines STATISTIC, a `calibration.grid.Statistic`, and is discovered by name."""
