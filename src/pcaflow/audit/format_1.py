"""Checks specific to format 1, whose control limits and report text the current steps cannot reproduce."""

import re
from functools import partial
from typing import Any

import numpy as np

from pcaflow.audit.file_comparison import NUMBER_PATTERN, DifferenceType, compare_columns, flatten_json
from pcaflow.audit.invariants import StagedFiles
from pcaflow.numerics.moments import compute_row_block_moments, merge_all_moments, pack_moments, unpack_moments
from pcaflow.numerics.spectrum import count_retained_components
from pcaflow.provenance.files import write_json
from pcaflow.statistics.gaussian_limits import compute_box_limits
from pcaflow.statistics.retention import count_leading_above
from pcaflow.statistics.rotation import compute_rotation_matrix
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.rows import load_table
from pcaflow.storage.shards import open_stored_shard
from pcaflow.table.column_names import NameIndex
from pcaflow.table.writing import read_matrix

_HEADLINE_PATTERN = re.compile(r"\d+ components? holds? .* of the variance of ")
_COMPONENT_PATTERN = re.compile(r"PC(\d+) \(([\d.]+)%\) (?:rises|falls) with ")


def stage_raw_moments(files: StagedFiles) -> None:
    """Stage the raw moments of the stored table, so that later steps do not depend on the current detectors."""
    if not files.has_rows:
        return
    table, has_cross_products = load_table(files), unpack_moments(files.load_input("moments")).has_cross_products
    blocks = [] if table.missing_counts else table.iter_batches(partial(open_stored_shard, files))
    np.save(
        files.get_input_path("raw_moments"),
        pack_moments(
            merge_all_moments(
                compute_row_block_moments(block.values, block.weights, has_cross_products) for _, block in blocks
            )
        ),
    )


def add_rotation(files: StagedFiles) -> None:
    """Add the varimax rotation to the staged model, from which the current steps read it."""
    if files.settings.varimax:
        model = load_model(files)
        rotation = compute_rotation_matrix(model.eigenvalues, model.components, "varimax")
        write_json(
            files.get_input_path("model"), files.load_input("model") | {"rotation": rotation}
        )  # replaces the symlink


def verify_model(files: StagedFiles) -> list[str]:
    """Verify a format 1 model against the spectrum, moments and settings, and return its path in a list."""
    table, stored, settings = load_table(files), files.load_input("table"), files.settings
    spectrum, moments, components = (
        load_spectrum(files),
        unpack_moments(files.load_input("moments")),
        settings.components,
    )
    if components == "parallel":  # use the stored thresholds
        thresholds = files.read_stored_json("parallel")["thresholds"]
        components = max(1, count_leading_above(spectrum.eigenvalues, np.array(thresholds)))
    component_count, relative_sum_of_squares = (
        count_retained_components(spectrum, components),
        files.load_input("gram_facts")["relative_squares"],
    )
    transform = settings.transform
    if isinstance(transform, dict):
        names = NameIndex(column.name for column in table.columns)
        transform = {
            names.require_name(name, "transform"): transform_name for name, transform_name in transform.items()
        }
    cleaning = stored["cleaning"] | {"transform": transform, "missing": settings.missing}
    files.check_condition(cleaning == stored["cleaning"], "table", "`cleaning` does not match the settings")
    means = dict(zip(table.variables, moments.mean.tolist(), strict=True))
    limits = compute_box_limits(
        spectrum, component_count, moments.effective_sample_size, relative_sum_of_squares, settings.alpha
    )
    expected = {
        "format_version": 1,
        "scaling": files.load_input("scaling"),
        "eigenvalues": spectrum.eigenvalues[:component_count].tolist(),
        "total_variance": spectrum.total_variance,
        "rows": table.retained_row_count,
        "cleaning": cleaning,
        "columns": table.variables,
        "labels": [column.name for column in table.labels],
        "limits": {key: value for key, value in limits.items() if key != "reason"},
    }
    model = files.read_stored_json("model")
    imputed_values = model.pop("fill")
    for difference in compare_columns(flatten_json(model), flatten_json(expected)):
        files.check_condition(
            difference.difference_type is DifferenceType.INCONCLUSIVE,
            "model",
            f"it is not the verified fit: {difference.field} {difference.description}",
        )
    files.check_condition(
        list(imputed_values or []) == list(means if settings.missing == "mean" else []),
        "model",
        "`fill` has wrong keys",
    )
    if imputed_values:
        magnitude = np.maximum(np.abs(moments.minimum), np.abs(moments.maximum))
        files.require_close(
            list(imputed_values.values()), moments.mean, magnitude, "model", "`fill` is not the column means"
        )
    return files.get_relative_paths("model")


def check_report(files: StagedFiles) -> None:
    """Check the numbers in the report's stored findings against the fit. The page itself stays unconfirmed."""
    path = files.get_relative_path("findings")
    if path not in files.stage.stored.manifest.artifacts:
        return
    for finding in files.read_stored_json("findings")["findings"]:
        sentence = " ".join(finding.split())
        files.check_condition(_matches_model(sentence, files), path, f"it has other numbers in {sentence[:200]!r}")


def _matches_model(sentence: str, files: StagedFiles) -> bool:
    is_headline, component_match = _HEADLINE_PATTERN.match(sentence), _COMPONENT_PATTERN.match(sentence)
    if not (is_headline or component_match):
        return True
    model, percentages = files.load_input("model"), 100 * load_spectrum(files).explained_variance_ratio
    if not component_match:
        component_count, column_count = len(model["eigenvalues"]), len(model["scaling"]["variables"])
        expected = [
            component_count,
            percentages[:component_count].sum(),
            column_count,
            model["rows"],
            *(percentages[:2] if component_count > 1 else []),
        ]
        displayed = NUMBER_PATTERN.findall(sentence)
        return len(displayed) == len(expected) and all(map(_rounds_to, expected, displayed, strict=False))
    index, (names, loadings) = int(component_match[1]) - 1, read_matrix(files.get_input_path("loadings"))
    top_loadings = re.findall(r"(?:(?:rises|falls) with |, )(.*?) \(r = (−?[\d.]+)\)(?=[,.]| and )", sentence)
    loading_by_name = dict(zip(names, loadings[:, index].tolist(), strict=True))
    return _rounds_to(percentages[index], component_match[2]) and all(
        _rounds_to(loading_by_name.get(n), r) for n, r in top_loadings
    )


def _rounds_to(value: Any, displayed: str) -> bool:
    digits, _, exponent = (text := displayed.replace("−", "-").replace(",", "")).partition("e")
    precision = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    try:
        return bool(abs(float(value) - float(text)) <= 0.5001 * precision)
    except TypeError, ValueError:
        return False
