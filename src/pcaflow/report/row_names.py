"""Name rows in figures and text, by their county where a FIPS code labels them."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from pcaflow.pipeline.county_sums import extract_county_codes
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.table.table import Table


def format_row_name(table: Table, county_column: str | None, label_values: Sequence[Any], row_number: int) -> str:
    """Return a name such as "Harris County, TX", or else that of `Table.format_row_name`.

    `county_column` is `Locations.county_column`, or the result of `find_county_column`. `label_values` are in the order
    of `table.labels`. A row that is only part of a county keeps its own name in parentheses.
    """
    name = table.format_row_name(label_values, row_number)
    if county_column is None:
        return name
    value = label_values[[column.name for column in table.labels].index(county_column)]
    name_by_code, code = load_county_boundaries().name_by_code, str(value)
    if code not in name_by_code:  # the extraction compiles its patterns on each call
        code = extract_county_codes(pa.array([code]))[0].as_py()
    county_name = name_by_code.get(code)
    if county_name is None:
        return name
    if county_column == table.key_column:
        is_county = str(value).strip().removesuffix(".0").zfill(5) == code
        return county_name if is_county else f"{county_name} ({value})"
    if county_column == table.caption_column or name == f"row {row_number}":
        return f"{county_name} (row {row_number})"
    return name if county_name.partition(",")[0].split()[0] in name else f"{county_name} ({name})"
