"""False and planted components under `components: cv`."""

from calibration.retention import build_rule_statistic

STATISTIC = build_rule_statistic("Cross-validation", "cv")
