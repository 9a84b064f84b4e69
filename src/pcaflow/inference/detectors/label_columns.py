"""Detect numeric columns that are not measurements: counters, IDs, date parts, class codes and coordinates.

A name counts only if the column's range agrees with it, and `code_columns` then checks the values themselves.
"""

import re

import numpy as np

from pcaflow.inference.profile import ColumnProfile
from pcaflow.numerics.arrays import Mask
from pcaflow.table.column_names import UNNAMED_COLUMN_PATTERN
from pcaflow.table.columns import REASON_COORDINATES, REASON_DATES
from pcaflow.table.parsing import ValueType

MIN_UNIT_STEP_FRACTION = 0.8  # of a counter's steps, which must equal 1
# A shorter sequence can be monotonic by chance, unless it is the first column or starts at 0 or 1.
MIN_STEP_COUNT = 9
MAX_CLASS_CODE = 99
MIN_TIMESTAMP = MIN_EASTING = 1000

IDENTIFIER = "its name marks an identifier or a date"
DATE_PART, CLASS_CODE = "it is part of a date", "its name marks a class or batch code"

_TIMESTAMP = re.compile(r"(?i)date|date.?time|time.?stamp")  # may be fractional, as days or seconds
_NUMBER_SUFFIX = r"(id|no|nr|num|number|#)"
_UNIT = r"(sample|subject|participant|respondent|patient|record|serial|obs|observation|row)"
_EXPLICIT_IDENTIFIER = re.compile(
    rf"({_UNIT}|case|customer|user|order|item|account|site|station|plot|student|employee) ?{_NUMBER_SUFFIX}"
    r"|id\d|id .*|(.* )?(id|uid|geocode|zip|zipcode|postcode|(?<!of )code)"
    r"|.*(geoid|fips).*|(state|county)fp\d*|tractce\d*|(\w+ )?(date|timestamp)"
)
_IDENTIFIER = re.compile(rf"index|idx|rownames|key|{_NUMBER_SUFFIX}|{_UNIT}|{_EXPLICIT_IDENTIFIER.pattern}")
_EVENT_PREFIX = r"((start|end|birth|sample|sampling|survey|arrival|departure|visit|sale|date) )?"
_DATE_PARTS = [
    (re.compile(pattern), minimum, maximum)
    for pattern, minimum, maximum in (
        (r"(.*(?<!per) )?(year|yr)( .*)?", 1800, 2100),
        (r"year|yr", 0, 2100),
        (rf"{_EVENT_PREFIX}(quarter|qtr)", 1, 4),
        (rf"{_EVENT_PREFIX}(month|mnth|mon|mo)( of year)?", 0, 12),
        (rf"{_EVENT_PREFIX}week( of year| no| number)?", 0, 53),
        (rf"{_EVENT_PREFIX}day( of (the )?(week|month|year))?|weekday|dayofweek|dow|doy|julian day", 0, 366),
        (rf"{_EVENT_PREFIX}hour( of day)?", 0, 24),
        (r"minute|second", 0, 60),
    )
]
_BATCH = re.compile(
    rf"(batch|lot|plate|lane|run|replicate|rep|site|station|plot|region|division|state|county|district|country|cohort)"
    rf"( ?{_NUMBER_SUFFIX})?"
)
_CLASS = re.compile(
    r"(\w+ )?(class|group|cluster|label|category|type|batch)|pclass"
    r"|target|outcome|sex|gender|treatment|arm|species|season|race|ethnicity|diagnosis"
)
_DEGREES_SUFFIX = r"( (deg|degrees?|dd|wgs ?84|[nesw]|\(.*\)|\[.*\]))?"
_LATITUDE = re.compile(rf"(\w+ )?latitude{_DEGREES_SUFFIX}|((start|end|dec|site|station) )?lat{_DEGREES_SUFFIX}")
_LONGITUDE = re.compile(
    rf"(\w+ )?longitude{_DEGREES_SUFFIX}|((start|end|dec|site|station) )?(lon|long|lng){_DEGREES_SUFFIX}"
)
_PROJECTED = re.compile(r"(utm )?(easting|northing)( .*)?|utm ?[xyen]|[xy] ?(utm|coord(inate)?)|coord ?[xy]")
# These cheap patterns let the thousands of names of a wide table skip the others.
_NUMBERED_VARIABLE = re.compile(r"(?!(?i:id|.*(fips|geoid|fp|tractce)))[A-Za-z]*[_. ]?\d+")
_COORDINATE_OR_TIME = re.compile(r"(?i)lat|lon|lng|ting|thing|utm|coord|date|time")


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, with spaces at separators and camel-case boundaries."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_.-]+", " ", name).strip().lower()


def detect_label_columns(profile: ColumnProfile) -> dict[str, str]:
    """Return the reason for each column that is a label, by name, assuming that the column is numeric."""
    column_names = profile.column_names
    has_header = not all(UNNAMED_COLUMN_PATTERN.fullmatch(name) for name in column_names)
    is_counter, reasons = _detect_counters(profile).tolist(), {}
    for index in np.flatnonzero(~profile.has_fraction).tolist():
        name = column_names[index]
        if has_header and (index == 0 or name.startswith("__")) and UNNAMED_COLUMN_PATTERN.fullmatch(name):
            reasons[name] = "it is an unnamed index"
        elif is_counter[index]:
            reasons[name] = "it counts the rows"
        elif _NUMBERED_VARIABLE.fullmatch(name):
            continue
        elif reason := classify_code_column(
            name, profile.ranges.inlier_minimum[index], profile.ranges.inlier_maximum[index]
        ):
            reasons[name] = reason
    date_indices = np.flatnonzero(profile.is_date_like & (profile.type_counts[:, ValueType.NUMBER] >= 3))
    return (
        reasons
        | {column_names[index]: REASON_DATES for index in date_indices}
        | _detect_coordinates_and_timestamps(profile)
    )


def _detect_counters(profile: ColumnProfile) -> Mask:
    monotonicity = profile.monotonicity
    has_unit_steps = monotonicity.unit_step_counts >= MIN_UNIT_STEP_FRACTION * monotonicity.step_count
    is_sequential = (monotonicity.is_increasing | monotonicity.is_decreasing) & has_unit_steps
    min_step_counts = np.where(np.isin(profile.ranges.minimum, (0, 1)) & monotonicity.is_increasing, 4, MIN_STEP_COUNT)
    min_step_counts[0] = 2
    return is_sequential & (monotonicity.step_count >= min_step_counts)


def has_identifier_suffix(name: str) -> bool:
    """Return whether `name` marks an identifier explicitly, as `PatientID` does and `No` or `sample` does not."""
    return bool(_EXPLICIT_IDENTIFIER.fullmatch(normalize_column_name(name)))


def is_ambiguous_date_part(name: str) -> bool:
    """Return whether `name` is a date part only beside another: alone, `Mo` is molybdenum and `second` an ordinal."""
    return normalize_column_name(name) in ("mo", "mon", "second")


def classify_code_column(name: str, minimum: float, maximum: float) -> str:
    """Return the reason why an integer column with this `name` and range is a label, or ""."""
    normalized_name = normalize_column_name(name)
    if _IDENTIFIER.fullmatch(normalized_name) and name != "NO":  # nitric oxide
        return IDENTIFIER
    if any(
        lower <= minimum and maximum <= upper and pattern.fullmatch(normalized_name)
        for pattern, lower, upper in _DATE_PARTS
    ):
        return DATE_PART
    if minimum >= -1 and (
        _BATCH.fullmatch(normalized_name) or (maximum <= MAX_CLASS_CODE and _CLASS.fullmatch(normalized_name))
    ):
        return CLASS_CODE
    return ""


def _detect_coordinates_and_timestamps(profile: ColumnProfile) -> dict[str, str]:
    reasons, latitudes, longitudes, projected_names = {}, [], [], []
    for index, name in enumerate(profile.column_names):
        if not _COORDINATE_OR_TIME.search(name):
            continue
        normalized_name = normalize_column_name(name)
        minimum, maximum = profile.ranges.inlier_minimum[index], profile.ranges.inlier_maximum[index]
        if _TIMESTAMP.fullmatch(name) and minimum >= MIN_TIMESTAMP:
            reasons[name] = REASON_DATES
        elif _PROJECTED.fullmatch(normalized_name):
            projected_names.append(name)
            if max(-minimum, maximum) >= MIN_EASTING:
                reasons[name] = REASON_COORDINATES
        elif _LATITUDE.fullmatch(normalized_name) and minimum >= -90 and maximum <= 90:
            latitudes.append(name)
        elif _LONGITUDE.fullmatch(normalized_name) and minimum >= -180 and maximum <= 360:
            longitudes.append(name)
    if len(projected_names) >= 2:
        reasons |= dict.fromkeys(projected_names, REASON_COORDINATES)
    # Both are required: `long` alone may be a length, `lat` a latency, and a latitude a variable.
    return reasons | dict.fromkeys([*latitudes, *longitudes] if latitudes and longitudes else [], REASON_COORDINATES)
