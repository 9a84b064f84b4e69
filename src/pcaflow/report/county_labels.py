"""Name the county of a FIPS code that a table lists."""

import pyarrow as pa

from pcaflow.pipeline.county_sums import extract_county_codes
from pcaflow.report.county_boundaries import load_county_boundaries


def prepend_county_name(code: str) -> str | None:
    """Return text such as "Harris County, TX (48201)", or None if `code` is in no county."""
    county_name = load_county_boundaries().name_by_code.get(extract_county_codes(pa.array([code]))[0].as_py())
    return county_name and f"{county_name} ({code})"
