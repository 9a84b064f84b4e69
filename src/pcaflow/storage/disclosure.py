"""List what an archive or a saved model discloses about its data."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pcaflow.errors import format_list, print_message
from pcaflow.pipeline.in_memory.fitted_model import FittedModel
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.categories import IndicatorEncoder, ValueLabelDecoder
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.ranks import RankTransformer
from pcaflow.provenance.files import read_json
from pcaflow.storage.artifact_catalog import ContentType, describe_artifacts
from pcaflow.storage.manifest import MANIFEST, Manifest
from pcaflow.storage.stored_tables import read_column_names
from pcaflow.table.read_metadata import ROW_NUMBER_COLUMN

MAX_LISTED_NAMES = 40
_DESCRIPTIONS = {
    ContentType.ROW_VALUES: "Individual rows, raw or scaled, from which the analysed values can be recovered",
    ContentType.ROW_RESULTS: "The labels, scores or distances of individual rows, and the labels of dropped rows",
    ContentType.PROFILES: "Statistics of columns and groups, including minima, maxima and example values",
}


def list_archive_disclosures(directory: Path, manifest: Manifest, model: Model) -> list[str]:
    """Return one sentence for each type of data in the artifacts under `directory`, the most revealing first."""
    paths_by_type: dict[ContentType, list[str]] = {}
    for path, entry in describe_artifacts(manifest).items():
        if 0 not in (manifest.artifacts[path].shape or ()):
            paths_by_type.setdefault(entry.content_type, []).append(path)
    disclosures = []
    if source_paths := paths_by_type.get(ContentType.SOURCE_VALUES):
        names = dict.fromkeys(name for path in source_paths for name in read_column_names(directory / path))
        names.pop(ROW_NUMBER_COLUMN, None)
        disclosures.append(
            f"Every value of these source columns, in dropped rows too (steps/read/): {_format_names(list(names))}."
        )
    for content_type, description in _DESCRIPTIONS.items():
        if paths := paths_by_type.get(content_type):
            disclosures.append(f"{description} ({_format_names(list(dict.fromkeys(map(_shorten_path, paths))))}).")
    if model.labels:
        disclosures.append(f"These columns of every scored row (scores.parquet): {_format_names(model.labels)}.")
    if ranked_names := _list_variant_ranked_names(directory, manifest):
        disclosures.append(
            "Every distinct value of the columns that a variant ranks (steps/variants/):"
            f" {_format_names(ranked_names)}."
        )
    disclosures += _iter_model_disclosures(model)
    disclosures.append(
        f"The settings, the source's location and checksum, the time, and the host name {manifest.run.host!r}"
        f" ({MANIFEST})."
    )
    return disclosures


def list_saved_model_disclosures(fitted: FittedModel) -> list[str]:
    moments = ["Each column's minimum and maximum, and the columns' covariances or variances (steps/moments.npy)."]
    return [
        *_iter_model_disclosures(fitted.model),
        *(moments if fitted.moments else []),
        f"The settings, the time, and this computer's host name ({MANIFEST}).",
    ]


def print_disclosures(subject: str, disclosures: list[str]) -> None:
    print_message(f"{subject} discloses the following. Check it before sharing.")
    for disclosure in disclosures:
        print_message("  - " + "".join(character if character.isprintable() else "?" for character in disclosure))


def _iter_model_disclosures(model: Model) -> Iterator[str]:
    if ranked_names := _list_ranked_names(model.preprocessor):
        yield f"Every distinct value of the ranked columns, with its count (model.json): {_format_names(ranked_names)}."
    for step in model.preprocessor.steps:
        if isinstance(step, IndicatorEncoder):
            names = _format_names(list(step.level_fractions))
            yield f"Every level of the categorical columns, with its frequency (model.json): {names}."
        elif isinstance(step, ValueLabelDecoder):
            yield f"The value labels of these columns (model.json): {_format_names(list(step.labels))}."
    if model.cluster_centers is not None:
        yield "The mean scores of each cluster (model.json)."
    if len(model.scaling.variables) >= model.row_count:
        yield (
            "Linear combinations of the rows (eigenvectors.csv). With no more rows than variables, they can show"
            " whether a known row was in the data."
        )
    yield (
        "The name of every column, excluded ones too; each variable's centre, scale and loadings; and the fitted"
        " preprocessing parameters (model.json, eigenvectors.csv)."
    )


def _list_ranked_names(preprocessor: Preprocessor) -> list[str]:
    names = [name for step in preprocessor.steps if isinstance(step, RankTransformer) for name in step.distributions]
    return names + (_list_ranked_names(preprocessor.supplementary) if preprocessor.supplementary else [])


def _list_variant_ranked_names(directory: Path, manifest: Manifest) -> list[str]:
    paths = (directory / path for path in manifest.artifacts if fnmatchcase(path, "steps/variants/*/recipe.json"))
    preprocessors = (Preprocessor.from_json(read_json(path), path) for path in paths)
    return list(dict.fromkeys(name for preprocessor in preprocessors for name in _list_ranked_names(preprocessor)))


def _shorten_path(path: str) -> str:
    """Replace the path of a partition or figure by its directory."""
    parts = PurePosixPath(path).parts
    depth = 2 if parts[0] == "steps" else 1
    return path if len(parts) <= depth else "/".join(parts[:depth]) + "/"


def _format_names(names: Sequence[str]) -> str:
    return format_list(names, MAX_LISTED_NAMES)
