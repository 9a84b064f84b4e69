"""Combine the scans of a table's shards, with the first shard's column names and row numbers that span each file."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from pcaflow.errors import PcaflowError, format_list
from pcaflow.inference import validation
from pcaflow.inference.profile import ColumnProfile
from pcaflow.inference.scan import ScanOptions, ScanResult, ScanStatistics, scan_batches
from pcaflow.settings.steps import ScanSettings
from pcaflow.table.column_names import NameIndex
from pcaflow.table.shard_reader import ShardReader
from pcaflow.table.table import ShardMetadata


@dataclass
class ScannedShard:
    shard_id: str
    file_name: str
    scan_result: ScanResult
    row_offset: int = 0

    @property
    def statistics(self) -> ScanStatistics:
        return self.scan_result.statistics

    @property
    def display_name(self) -> str:
        """The file name for messages with a row number. It mentions any reshaping, which renumbers the rows."""
        reshaped = self.statistics.read_metadata.reshape_metadata
        return f"{self.file_name} ({reshaped.operation})" if reshaped else self.file_name

    @property
    def metadata(self) -> ShardMetadata:
        return ShardMetadata(
            self.shard_id,
            self.file_name,
            self.row_offset,
            self.statistics.retained_row_count,
            self.statistics.aggregate_rows,
        )


class ShardCollection:
    """The scanned shards of a table, in order. `file_groups` has one list of shards per file."""

    def __init__(
        self, shards: list[ScannedShard], settings: ScanSettings, open_shard: Callable[[str], ShardReader]
    ) -> None:
        self.members, self.settings, self.open_shard = shards, settings, open_shard
        self.literal_levels: dict[str, list[str]] = {}
        self.column_names = shards[0].statistics.profile.column_names
        self.file_groups = [list(group) for _, group in groupby(shards, lambda shard: shard.file_name)]
        for file_shards in self.file_groups:
            row_offset = 0
            for shard in file_shards:
                shard.row_offset = row_offset
                validation.check_structure(shard.file_name, row_offset, shard.statistics)
                row_offset += shard.statistics.read_metadata.row_count
        for shard in shards:
            self._align_column_names(shard)

    def __iter__(self) -> Iterator[ScannedShard]:
        return iter(self.members)

    def merge_profiles(self) -> ColumnProfile:
        return ColumnProfile.from_profiles([shard.statistics.profile for shard in self.members])

    def rescan_shard(self, shard: ScannedShard, options: ScanOptions) -> None:
        shard.scan_result = scan_batches(self.open_shard(shard.shard_id), self.settings, options, self.literal_levels)
        self._align_column_names(shard)

    def _align_column_names(self, shard: ScannedShard) -> None:
        """Rename and reorder the columns in the statistics of `shard` to match the first shard."""
        statistics = shard.statistics
        if statistics.profile.column_names == self.column_names:
            return
        source_names = NameIndex(statistics.profile.column_names).match_names(self.column_names)
        reference_names = {source_name: name for name, source_name in source_names.items()}
        missing_names = [repr(name) for name in self.column_names if name not in source_names]
        extra_names = [repr(name) for name in statistics.profile.column_names if name not in reference_names]
        if missing_names or extra_names:
            differences = [
                f"{verb} {format_list(names)}"
                for verb, names in (("lacks", missing_names), ("adds", extra_names))
                if names
            ]
            raise PcaflowError(
                f"{shard.file_name} {' and '.join(differences)}; expected the columns of {self.members[0].file_name}."
            )
        aligned_statistics = replace(
            statistics,
            profile=statistics.profile.reindex_columns({name: source_names[name] for name in self.column_names}),
            variables=[reference_names[name] for name in statistics.variables],
            exact_dtypes={reference_names[name]: dtype for name, dtype in statistics.exact_dtypes.items()},
            missing_counts={reference_names[name]: count for name, count in statistics.missing_counts.items()},
            retained_missing_counts={
                reference_names[name]: count for name, count in statistics.retained_missing_counts.items()
            },
            censored_counts={reference_names[name]: count for name, count in statistics.censored_counts.items()},
        )
        shard.scan_result = replace(shard.scan_result, statistics=aligned_statistics)


def sum_counts(counts_by_shard: Iterable[dict[str, int]]) -> Counter[str]:
    total_counts: Counter[str] = Counter()
    for counts in counts_by_shard:
        total_counts.update(counts)
    return total_counts
