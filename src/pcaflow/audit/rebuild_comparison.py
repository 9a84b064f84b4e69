"""Compare archived results with their rebuild, artifact by artifact."""

from dataclasses import dataclass, field
from pathlib import Path

from pcaflow.audit.file_comparison import DifferenceType, compare_files
from pcaflow.audit.revisions import EVERY_RELEASE, Effect, Revision, find_revisions
from pcaflow.audit.stored_results import StoredResults
from pcaflow.errors import format_list
from pcaflow.storage.manifest import Manifest, load_manifest


@dataclass
class RebuildComparison:
    """A partition of the artifact paths. The mappings give each path's reason."""

    identical: list[str] = field(default_factory=list)
    close: list[str] = field(default_factory=list)
    different: dict[str, str] = field(default_factory=dict)
    incomparable: dict[str, str] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        if self.different:
            return "different"
        return "equal within tolerance" if self.close or self.incomparable else "identical"


def compare_results(archived: StoredResults, rebuilt_directory: Path) -> RebuildComparison:
    """Classify every artifact. With the same code, libraries and platform, any difference in bytes counts."""
    expected, actual = archived.manifest, load_manifest(rebuilt_directory)
    revisions, comparison = find_revisions(archived), RebuildComparison()
    is_same_code = expected.code == actual.code
    for path in expected.artifacts | actual.artifacts:
        if path in expected.artifacts and path in actual.artifacts:
            if expected.artifacts[path].sha256 == actual.artifacts[path].sha256:
                comparison.identical.append(path)
            else:
                archived_path = archived.get_artifact_path(path)
                _compare_artifact(archived_path, rebuilt_directory / path, path, revisions, comparison)
        else:
            is_expected = not is_same_code and (path in actual.artifacts or _is_auxiliary(path))
            reason = "only in the archive" if path in expected.artifacts else "only in the rebuild"
            (comparison.incomparable if is_expected else comparison.different)[path] = reason
    if _has_same_environment(expected, actual):
        reason = "its bytes differ, although the code, the libraries and the platform are the same"
        comparison.different |= dict.fromkeys([*comparison.close, *comparison.incomparable], reason)
        comparison.close, comparison.incomparable = [], {}
    return comparison


def _is_auxiliary(path: str) -> bool:
    """Return whether `path` is one that another release or another split of the source may lack."""
    return "/" in path or path in ("cleaned.parquet", "scaled.parquet")


def _has_same_environment(first: Manifest, second: Manifest) -> bool:
    return (first.code, first.versions, first.run.platform_signatures) == (
        second.code,
        second.versions,
        second.run.platform_signatures,
    )


def _compare_artifact(
    archived_path: Path, rebuilt_path: Path, path: str, revisions: list[Revision], comparison: RebuildComparison
) -> None:
    try:
        differences = list(compare_files(archived_path, rebuilt_path))
    except MemoryError:
        raise
    except Exception as error:  # an untrusted file can make a reader raise any exception
        comparison.different[path] = f"it cannot be compared ({type(error).__name__}: {error})"
        return
    conflicts, reasons = [], []
    for difference in differences:
        causes = [
            revision
            for revision in revisions
            if revision.effect is not Effect.ADDED and revision.covers_field(path, difference.field)
        ]
        if rounding_causes := [revision for revision in causes if revision.before == EVERY_RELEASE]:
            reasons.append(rounding_causes[0].reason)
        elif difference.difference_type is DifferenceType.CONFLICT:
            conflicts.append((difference, f" (since that release, {causes[0].reason})" if causes else ""))
        elif difference.difference_type is DifferenceType.ADDED:
            reasons.append("the rebuild has more fields, and the common ones agree")
        else:
            reasons.append(f"it {difference.description}")
    if conflicts:
        (first, cause), *others = conflicts
        other_fields = f"; also {format_list([difference.field for difference, _ in others])}" if others else ""
        comparison.different[path] = f"{first.field or 'it'} {first.description}{cause}{other_fields}"
    elif reasons:
        comparison.incomparable[path] = reasons[0]
    else:
        comparison.close.append(path)
