"""Score sums by US county, for each label that may contain county or tract FIPS codes."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.model import Model
from pcaflow.statistics.supplementary import GroupMeans
from pcaflow.table.column_names import NameIndex
from pcaflow.table.table import Table
from pcaflow.table.writing import make_component_names

# A county has five digits, a tract 11, a block group 12 and a block 15. A numeric column loses the leading zero.
_FIPS_CODE_PATTERN = r"^\s*(\d{4,5})(?:\d{6}|\d{10})?(?:\.0+)?\s*$"
_BLOCK_GROUP_PATTERN = r"^\s*(\d{5})\d{7}\s*$"
PREVIEW_ROW_COUNT = 50
MAX_COUNTY_CODES = 20_000  # about six times the number of US counties
MAX_COMPONENTS = 10


def extract_county_codes(column_values: pa.Array) -> pa.Array:
    """Return the five-digit county code of each FIPS code. Other text is unchanged, and null becomes ""."""
    text = pc.cast(column_values, pa.string()).fill_null("")
    for pattern in (_BLOCK_GROUP_PATTERN, _FIPS_CODE_PATTERN):
        text = pc.replace_substring_regex(text, pattern, r"\1")
    return pc.replace_substring_regex(text, r"^(\d{4})$", r"0\1")


def estimate_county_code_fraction(column_values: pa.Array) -> float | None:
    """Return the fraction of FIPS codes in the first PREVIEW_ROW_COUNT non-missing values; None if all are missing."""
    non_missing = (
        column_values.filter(pc.not_equal(column_values, ""))
        if pa.types.is_string(column_values.type)
        else column_values.drop_null()
    )
    codes = extract_county_codes(non_missing[:PREVIEW_ROW_COUNT]).to_pylist()
    return sum(len(code) == 5 and code.isdigit() for code in codes) / len(codes) if codes else None


def list_summed_components(model: Model) -> list[str]:
    """Return the names of the leading columns of the sums. An indicator for each cluster follows them."""
    count = min(model.component_count, MAX_COMPONENTS)
    return [*make_component_names(count), *([] if model.rotation is None else make_component_names(count, "RC"))]


def _build_summands(scores: Array, model: Model) -> Array:
    columns = [scores[:, :MAX_COMPONENTS]]
    if model.rotation is not None:
        columns.append(scores @ model.rotation[:, :MAX_COMPONENTS])
    if model.cluster_centers is not None:
        columns.append(np.eye(len(model.cluster_centers))[model.assign_clusters(scores) - 1])
    return columns[0] if len(columns) == 1 else np.hstack(columns)


@dataclass
class CountySums:
    """Mergeable sums for each candidate label. The label to map is selected later, from the sample."""

    means_by_label: Annotated[dict[str, GroupMeans], Field(alias="labels")]  # of the remaining candidate labels
    # candidates with only missing values so far
    unchecked_labels: Annotated[list[str], Field(alias="unseen")] = field(default_factory=list)

    @staticmethod
    def create_empty(table: Table, county_label: str | bool) -> CountySums:
        """Return empty sums. `county_label` names the label with county codes, or says whether to detect one."""
        names = [column.name for column in table.labels]
        if isinstance(county_label, str):
            return CountySums({name: GroupMeans() for name in NameIndex(names).select_names(county_label)})
        return CountySums({name: GroupMeans() for name in names}, names) if county_label else CountySums({})

    def add_rows(self, labels: dict[str, pa.Array], scores: Array, weights: Array | None, model: Model) -> None:
        """Accumulate `scores`, of shape (rows, components), and drop labels whose first values include no code."""
        fractions = {name: estimate_county_code_fraction(labels[name]) for name in self.unchecked_labels}
        self.unchecked_labels = [name for name, fraction in fractions.items() if fraction is None]
        self.means_by_label = {name: means for name, means in self.means_by_label.items() if fractions.get(name) != 0}
        summands = _build_summands(scores, model) if self.means_by_label else scores
        for name, means in self.means_by_label.items():
            encoded = pc.dictionary_encode(labels[name], "encode")
            counties = pc.dictionary_encode(extract_county_codes(encoded.dictionary))
            county_indices = counties.indices.to_numpy().astype(np.int64)[encoded.indices.to_numpy()]
            means.add_rows(counties.dictionary.to_pylist(), county_indices, summands, weights)
        self._drop_high_cardinality_labels()

    def merge_sums(self, other: CountySums) -> None:
        """Add `other` in place, and drop each label that it has dropped."""
        self.means_by_label = {
            name: means for name, means in self.means_by_label.items() if name in other.means_by_label
        }
        for name, means in self.means_by_label.items():
            means.merge_sums(other.means_by_label[name].sums.items())
        self._drop_high_cardinality_labels()

    def _drop_high_cardinality_labels(self) -> None:
        self.means_by_label = {
            name: means for name, means in self.means_by_label.items() if len(means.sums) <= MAX_COUNTY_CODES
        }
