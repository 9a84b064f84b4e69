"""The setting that restores a column or row that inference left out of the analysis.

The terminal summary imports this module, so it depends on no record type.
"""

from collections.abc import Collection

from pcaflow.questions import Answer

CONSTANT_COLUMN_ANSWER: Answer = {"scaling": "center"}
# Reasons that no setting overrules, or that are a setting.
_FINAL_COLUMN_REASONS = ("set in the config", "it is empty", "it names the samples", "it holds nested or binary data")
_HEADER_ROW_REASONS = (
    *("the units", "a further row of the header", "the second row of the names"),
    *("the column numbers", "the field formats"),
)


def find_column_setting(role: str, reason: str, dtype: str) -> str | None:
    """Return the list setting under which a column that inference left out is analysed, or None."""
    if role not in ("label", "left out") or reason in _FINAL_COLUMN_REASONS:
        return None
    is_text = dtype == "text" and not reason.startswith(("its name", "it is part", "it holds codes"))
    return "categories" if is_text else "include"


def find_row_answer(reason: str, aggregate_reasons: Collection[str]) -> Answer:
    """Return the settings that retain the rows dropped for `reason`. It is empty unless inference dropped them."""
    if reason in aggregate_reasons:
        return {"summary_rows": "keep"}
    if reason in _HEADER_ROW_REASONS:
        return {"header_rows": 1}
    if reason == "part of another table":
        return {"table": "all"}
    if reason == "above the header":
        return {"header": 1}
    return {"missing": "model"} if reason.startswith("missing value in ") else {}
