"""Compare two runs: changes to their inputs (causes) and to their results (effects)."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import subspace_angles

from pcaflow.audit.file_comparison import DifferenceType, compare_columns, flatten_json
from pcaflow.audit.stored_results import require_results
from pcaflow.errors import format_list
from pcaflow.numerics.angles import find_tied_groups
from pcaflow.numerics.arrays import Array
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.transformer import Transformer
from pcaflow.provenance.files import convert_to_builtin, read_json
from pcaflow.storage.manifest import Manifest, SourceRecord, get_verified_path
from pcaflow.storage.model import load_verified_model
from pcaflow.table.column_names import NameIndex
from pcaflow.table.writing import read_matrix

MAX_LINES = 12
COMPONENTS_PATH, CONVERGENCE_PATH = "steps/axes.npy", "steps/convergence.json"


class StoredRun:
    def __init__(self, path: Path) -> None:
        self.model, self.manifest = load_verified_model(path)
        require_results(path, self.manifest)
        self.explained_variance_ratio = read_matrix(get_verified_path(path, self.manifest, "variance.csv"))[1][:, 1]
        # Load all components, as a tie can extend past the retained ones. Without steps/, only those exist.
        has_all_components = (path / COMPONENTS_PATH).exists()
        self.components: Array = (
            np.load(get_verified_path(path, self.manifest, COMPONENTS_PATH))
            if has_all_components
            else self.model.components
        )
        # A model of format 1 does not name its solver.
        history = read_json(get_verified_path(path, self.manifest, CONVERGENCE_PATH)) if has_all_components else {}
        self.solver: str = history.get("method", self.model.solver)


def _describe_key_changes(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    keys = dict.fromkeys([*first, *second])
    return [f"{key}: {first.get(key)} → {second.get(key)}" for key in keys if first.get(key) != second.get(key)]


def _describe_membership_changes(first: list[str], second: list[str]) -> list[str]:
    first_names, second_names = NameIndex(first), NameIndex(second)
    names_by_verb = {
        "removed": [n for n in first if not second_names.find_name(n)],
        "added": [n for n in second if not first_names.find_name(n)],
    }
    return [f"{verb} {format_list(names)}" for verb, names in names_by_verb.items() if names]


def _describe_change(first: object, second: object) -> list[str]:
    return [f"{first} → {second}"] if first != second else []


def describe_causes(first: StoredRun, second: StoredRun) -> dict[str, list[str]]:
    """Return the changes to the input, settings and versions, as lines by heading."""
    first_manifest, second_manifest = first.manifest, second.manifest
    ignored_settings = dict.fromkeys(
        ["source", "shard_mb"] if list(first_manifest.shards) == list(second_manifest.shards) else ["source"]
    )
    return {
        "input": _describe_source_changes(first_manifest.source, second_manifest.source),
        "settings": _describe_key_changes(
            first_manifest.settings.to_json() | ignored_settings, second_manifest.settings.to_json() | ignored_settings
        ),
        "versions": describe_version_changes(first_manifest, second_manifest),
    }


def _describe_source_changes(first: SourceRecord, second: SourceRecord) -> list[str]:
    first_hashes, second_hashes = (
        {file.name: file.sha256 for file in source.files.values()} for source in (first, second)
    )
    lines = _describe_key_changes({"address": first.location}, {"address": second.location})
    if list(first_hashes.values()) == list(second_hashes.values()):
        lines = [f"{line} (the same bytes)" for line in lines]
    elif len(first_hashes) == len(second_hashes) == 1:
        lines += _describe_key_changes(
            *({"SHA-256": next(iter(hashes.values()))[:12]} for hashes in (first_hashes, second_hashes))
        )
    else:
        lines += _describe_membership_changes(list(first_hashes), list(second_hashes))
        if altered := [name for name, sha256 in first_hashes.items() if second_hashes.get(name, sha256) != sha256]:
            lines.append(f"altered {format_list(altered)}")
    auxiliary_hashes = (
        {f"{key}'s SHA-256": file.sha256[:12] for key, file in s.auxiliary_inputs.items()} for s in (first, second)
    )
    return lines + _describe_key_changes(*auxiliary_hashes)


def describe_version_changes(first: Manifest, second: Manifest) -> list[str]:
    """Describe version changes, ignoring libraries and rules that only one run used."""
    common_names = [name for name in first.versions if name in second.versions]
    lines = _describe_key_changes(
        *({"format": m.format_version} | {n: m.versions[n] for n in common_names} for m in (first, second))
    )
    first_digests, second_digests = (
        {job.rule: job.code for job in manifest.jobs.values()} for manifest in (first, second)
    )
    if edited_rules := [rule for rule, digest in first_digests.items() if second_digests.get(rule, digest) != digest]:
        lines.append(f"the code of {format_list(edited_rules)}")
    return lines


def describe_effects(first: StoredRun, second: StoredRun) -> dict[str, list[str]]:
    """Return the changes to the fitted model, as lines by heading."""
    first_model, second_model = first.model, second.model
    component_count = min(
        max(first_model.component_count, second_model.component_count),
        len(first.explained_variance_ratio),
        len(second.explained_variance_ratio),
    )
    ratio_changes = [
        f"PC{index + 1}: {first_ratio:.2%} → {second_ratio:.2%} ({100 * (second_ratio - first_ratio):+.2g} points)"
        for index, (first_ratio, second_ratio) in enumerate(
            zip(
                first.explained_variance_ratio[:component_count],
                second.explained_variance_ratio[:component_count],
                strict=True,
            )
        )
        if abs(first_ratio - second_ratio) > 1e-12
    ]
    return {
        "rows": _describe_change(f"{first_model.row_count:,}", f"{second_model.row_count:,}"),
        "variables": _describe_membership_changes(first_model.scaling.variables, second_model.scaling.variables),
        "recipe": _truncate_lines(_describe_preprocessor_changes(first_model.preprocessor, second_model.preprocessor)),
        "solver": _describe_change(first.solver, second.solver),
        "components": _describe_change(first_model.component_count, second_model.component_count),
        "variance shares": _truncate_lines(ratio_changes),
        "angles between axes": _truncate_lines(_describe_angles(first, second, component_count)),
    }


def _describe_preprocessor_changes(first: Preprocessor, second: Preprocessor) -> list[str]:
    first_steps, second_steps = ({step.name: step for step in preprocessor.steps} for preprocessor in (first, second))
    lines = []
    for name in first_steps | second_steps:
        if name not in second_steps:
            lines.append(f"removed {name}")
        elif name not in first_steps:
            lines.append(" ".join([f"added {name}.", *second_steps[name].format_notes()]))
        elif _has_changed(first_steps[name], second_steps[name]):
            lines.append(" ".join([f"{name} has different fitted parameters.", *second_steps[name].format_notes()]))
    return lines


def _has_changed(first: Transformer, second: Transformer) -> bool:
    """Return whether fitted parameters differ beyond rounding. Format 1 stored no count of imputed values."""
    fitted_parameters = (flatten_json(convert_to_builtin(step) | {"gaps": None}) for step in (first, second))
    return any(
        difference.difference_type is not DifferenceType.INCONCLUSIVE
        for difference in compare_columns(*fitted_parameters)
    )


def _truncate_lines(lines: list[str]) -> list[str]:
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], f"and {len(lines) - MAX_LINES} more"]


def _describe_angles(first: StoredRun, second: StoredRun, component_count: int) -> list[str]:
    """Describe the angles between components, ignoring signs. Tied components are compared as a subspace."""
    lookup, index_by_name = (
        NameIndex(second.model.scaling.variables),
        {n: i for i, n in enumerate(second.model.scaling.variables)},
    )
    index_pairs = [
        (i, index_by_name[match])
        for i, name in enumerate(first.model.scaling.variables)
        if (match := lookup.find_name(name))
    ]
    if len(index_pairs) < 2:
        return ["none can be measured, as the runs share fewer than two variables"]
    first_components, second_components = (
        first.components[[i for i, _ in index_pairs]],
        second.components[[i for _, i in index_pairs]],
    )
    stored_count = min(first_components.shape[1], second_components.shape[1])
    lines = []
    for group in find_tied_groups(
        min(component_count, stored_count), first.explained_variance_ratio, second.explained_variance_ratio
    ):
        name = f"PC{group[0] + 1}" + (f"–PC{group[-1] + 1} (tied, as a subspace)" if len(group) > 1 else "")
        if group[-1] >= stored_count:
            lines.append(f"{name}: the tie extends past the stored components")
        elif not (first_components[:, group].any() and second_components[:, group].any()):
            lines.append(f"{name}: undefined, as its loadings on the shared variables are all zero")
        elif (
            angle := np.degrees(subspace_angles(first_components[:, group], second_components[:, group]).max())
        ) > 1e-4:
            closest_index = int(np.abs(first_components[:, group[0]] @ second_components).argmax())
            is_swapped = len(group) == 1 and closest_index != group[0]
            swap_note = f"; it is closest to the second run's PC{closest_index + 1}" if is_swapped else ""
            lines.append(f"{name}: {angle:.3g}°{swap_note}")
    is_partial = len(index_pairs) < max(len(first.components), len(second.components))
    return [f"over the {len(index_pairs):,} shared variables", *lines] if is_partial and lines else lines
