"""Supported file formats and their size limits."""

from pathlib import PurePath

FORMAT_BY_SUFFIX = {
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xls",
    ".ods": "ods",
    ".csv": "csv",
    ".tsv": "csv",
    ".tab": "csv",
    ".txt": "csv",
    ".dat": "csv",
    ".data": "csv",
    ".csv.gz": "csv.gz",
    ".tsv.gz": "csv.gz",
    ".txt.gz": "csv.gz",
    ".gz": "csv.gz",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xpt",
}
WORKBOOK_FORMATS = ("xlsx", "xls", "ods")
READSTAT_FORMATS = ("sav", "por", "dta", "sas7bdat", "xpt")  # SPSS, Stata and SAS

MAX_UNCOMPRESSED_BYTES = 4 * 2**30
MAX_LINE_BYTES = 16 * 2**20


def split_suffix(name: str) -> tuple[str, str]:
    """Split the file `name` into its stem and a known suffix, ignoring case. An unknown suffix is returned as ""."""
    name = PurePath(name).name
    suffix = next((suffix for suffix in FORMAT_BY_SUFFIX if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)], suffix


def detect_format(name: str, declared_format: str | None = None) -> str:
    """Return `declared_format`, or else the format for the suffix of `name`.

    The default is "csv": instruments and archives use many suffixes for delimited text, and its reader rejects binary
    files.
    """
    return declared_format or FORMAT_BY_SUFFIX.get(split_suffix(name)[1], "csv")
