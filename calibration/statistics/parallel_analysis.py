"""False and planted components under `components: parallel`."""

from calibration.retention import build_rule_statistic

STATISTIC = build_rule_statistic("Parallel analysis", "parallel")
