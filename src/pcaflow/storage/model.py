"""Read and write a fitted model and its spectrum."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.gram import GramMetadata
from pcaflow.numerics.spectrum import Spectrum, compute_numerical_rank, zero_unresolved_eigenvalues
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.provenance.files import read_json, write_json
from pcaflow.provenance.records import get_stored_fields, make_record_error, split_record, validate_record
from pcaflow.storage.files import InputFiles
from pcaflow.storage.manifest import Manifest, get_verified_path, load_manifest
from pcaflow.storage.migrations import FORMAT_VERSION, get_format_version, migrate_record
from pcaflow.table.writing import read_matrix, write_matrix


def load_spectrum(files: InputFiles) -> Spectrum:
    eigenvalues, components = files.load_input("eigenvalues"), files.load_input("axes")
    metadata = files.load_record(GramMetadata, "gram_facts")
    rank = compute_numerical_rank(eigenvalues, metadata.size) if metadata.size else components.shape[1]
    return Spectrum(zero_unresolved_eigenvalues(eigenvalues, rank), components, metadata.total_variance)


def load_model(files: InputFiles) -> Model:
    return build_model(files.load_input("model"), files.load_input("axes"), files.get_input_path("model"))


def load_verified_model(directory: Path) -> tuple[Model, Manifest]:
    """Return the model in `directory` and its manifest. Verify the checksums of model.json and eigenvectors.csv."""
    manifest = load_manifest(directory)
    path = get_verified_path(directory, manifest, "model.json")
    _, components = read_matrix(get_verified_path(directory, manifest, "eigenvectors.csv"))
    return build_model(read_json(path), components, path), manifest


def build_model(stored: Any, components: Array, path: Path | str = "model.json") -> Model:
    """Migrate and validate `stored`, the content of model.json. Extra columns of `components` are dropped."""
    stored = migrate_record(stored, "model.json", get_format_version(stored, path), path)
    separate_items, model_items = split_record(stored, ["format_version", "recipe"], path)
    if "axes" in model_items:
        raise make_record_error(path, "the key 'axes' is unknown")
    preprocessor = Preprocessor.from_json(separate_items["recipe"], path, ["recipe"])
    model = validate_record(Model, model_items | {"recipe": preprocessor, "axes": components}, path)
    return replace(model, components=np.ascontiguousarray(components[:, : model.component_count]))


def build_model_record(model: Model) -> dict[str, Any]:
    """Return the content of model.json: the format version, and every field of `model` but its components."""
    record = {key: value for key, value in get_stored_fields(model).items() if key != "axes"}
    return {"format_version": FORMAT_VERSION} | record | {"recipe": model.preprocessor.to_json()}


def write_model(model: Model, model_path: Path, components_path: Path) -> None:
    """Write the components to `components_path` as CSV, and every other field to `model_path` as JSON."""
    write_json(model_path, build_model_record(model))
    write_matrix(components_path, model.scaling.variables, model.components)
