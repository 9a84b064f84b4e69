"""Save and load a model directory: the subset of a results directory that `load` and `pcaflow apply` read."""

import platform
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.moments import pack_moments, unpack_moments
from pcaflow.pipeline.in_memory.fitted_model import FittedModel
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.code import get_library_version
from pcaflow.provenance.files import read_json, write_json
from pcaflow.provenance.records import validate_record
from pcaflow.report.readme import README, format_model_readme
from pcaflow.statistics.clustering.records import ClusterDescription
from pcaflow.storage.artifact_shapes import read_shape
from pcaflow.storage.disclosure import list_saved_model_disclosures, print_disclosures
from pcaflow.storage.manifest import (
    MANIFEST,
    Artifact,
    Manifest,
    RunRecord,
    SourceRecord,
    get_verified_path,
    load_manifest,
)
from pcaflow.storage.migrations import FORMAT_VERSION
from pcaflow.storage.model import load_verified_model, write_model

MOMENTS_PATH, EIGENVALUES_PATH = "steps/moments.npy", "steps/eigenvalues.npy"
CLUSTER_DESCRIPTIONS_PATH = "steps/cluster_descriptions.json"  # it names rows, so a saved model omits it
OUTPUT_OPTIONS_PATH = "estimator.json"  # the parameters of `PCA` that are not settings, if any is set
SAVED_MODEL_SOURCE = "a model saved from Python"


def load_fitted_model(directory: Path) -> FittedModel:
    """Load the model in `directory` and verify its checksums. The moments and eigenvalues files are optional."""
    model, manifest = load_verified_model(directory)
    moments, eigenvalues = (
        np.load(get_verified_path(directory, manifest, name)) if (directory / name).exists() else None
        for name in (MOMENTS_PATH, EIGENVALUES_PATH)
    )
    return FittedModel(
        model=model,
        settings=manifest.settings,
        moments=None if moments is None else unpack_moments(moments),
        all_eigenvalues=model.eigenvalues if eigenvalues is None else np.maximum(eigenvalues, 0),
        messages=model.preprocessor.format_notes(),
        decimal_separator=manifest.settings.decimal or ".",
        cluster_descriptions=_load_cluster_descriptions(directory, manifest),
    )


def _load_cluster_descriptions(directory: Path, manifest: Manifest) -> list[ClusterDescription]:
    if not (directory / CLUSTER_DESCRIPTIONS_PATH).exists():
        return []
    path = get_verified_path(directory, manifest, CLUSTER_DESCRIPTIONS_PATH)
    return validate_record(list[ClusterDescription], read_json(path), path)


def load_output_options(directory: Path) -> dict[str, bool]:
    manifest = load_manifest(directory)
    if OUTPUT_OPTIONS_PATH not in manifest.artifacts:
        return {}
    return dict(read_json(get_verified_path(directory, manifest, OUTPUT_OPTIONS_PATH)))


def save_fitted_model(fitted: FittedModel, directory: Path, output_options: dict[str, bool]) -> None:
    """Write `fitted` to a temporary directory, then rename that to `directory`, so no partial model is visible."""
    directory = directory.resolve()
    if directory.exists() and not _is_replaceable(directory):
        raise PcaflowError(
            f"{directory} contains something other than a saved model. Choose another directory, or delete it."
        )
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".pcaflow-") as temporary_directory:
        staging_directory = Path(temporary_directory, "new")
        _write_model_files(fitted, staging_directory, directory.name, output_options)
        if directory.exists():
            shutil.move(directory, Path(temporary_directory, "old"))
        staging_directory.rename(directory)
    print_disclosures(f"The model in {directory}", list_saved_model_disclosures(fitted))


def _write_model_files(fitted: FittedModel, directory: Path, name: str, output_options: dict[str, bool]) -> None:
    (directory / "steps").mkdir(parents=True)
    (directory / README).write_text(format_model_readme(list_saved_model_disclosures(fitted)), encoding="utf-8")
    write_model(fitted.model, directory / "model.json", directory / "eigenvectors.csv")
    np.save(directory / EIGENVALUES_PATH, fitted.all_eigenvalues)
    if output_options:
        write_json(directory / OUTPUT_OPTIONS_PATH, output_options)
    if fitted.moments:
        np.save(directory / MOMENTS_PATH, pack_moments(fitted.moments))
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        name=name,
        source=SourceRecord(SAVED_MODEL_SOURCE, is_glob=False, files={}),
        settings=fitted.settings,
        shards={},
        batches={},
        versions={library: get_library_version(library) for library in ("pcaflow", "numpy", "scipy")},
        code="",
        jobs={},
        artifacts={
            path: Artifact(compute_sha256(file), read_shape(file), "", "")
            for path, file in _list_files(directory).items()
        },
        run=RunRecord(datetime.now(UTC).isoformat(timespec="seconds"), platform.node(), [], {}),
    )
    write_json(directory / MANIFEST, manifest)


def _list_files(directory: Path) -> dict[str, Path]:
    return {file.relative_to(directory).as_posix(): file for file in sorted(directory.rglob("*")) if not file.is_dir()}


def _is_replaceable(directory: Path) -> bool:
    """Return whether `directory` is empty or an unmodified saved model, and excludes the working directory."""
    if not directory.is_dir() or Path.cwd().is_relative_to(directory):
        return False
    if not any(directory.iterdir()):
        return True
    try:
        manifest = load_manifest(directory)
        return manifest.source.location == SAVED_MODEL_SOURCE and all(
            get_verified_path(directory, manifest, path) for path in _list_files(directory) if path != MANIFEST
        )
    except PcaflowError:
        return False
