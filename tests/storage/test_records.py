"""The stored keys of every record type, and the errors for unknown and missing ones. All values are synthetic."""

import json
import re
import shutil
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np
import pytest
from numpy.typing import NDArray
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.inference import scan
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.gram import GramMetadata
from pcaflow.numerics.scaling import Scaling
from pcaflow.numerics.spectrum import Convergence
from pcaflow.numerics.verification import ScoreChecks, Verification
from pcaflow.pipeline.county_sums import CountySums
from pcaflow.pipeline.label_sums import LabelSums
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.preprocessor import TRANSFORMER_CLASSES, PreprocessingSummary, Preprocessor
from pcaflow.provenance.files import to_json
from pcaflow.provenance.records import RecordError, validate_record
from pcaflow.report.locations import Locations
from pcaflow.settings.analysis import Settings, validate_settings
from pcaflow.statistics import row_diagnostics
from pcaflow.statistics.bootstrap import BootstrapMetadata
from pcaflow.statistics.clustering.records import ClusterDescription, Clustering
from pcaflow.statistics.comparison import Comparison
from pcaflow.statistics.component_description import Interpretation
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.label_association import SupplementaryStatistics
from pcaflow.statistics.recommendations import Recommendation
from pcaflow.statistics.retention import ParallelAnalysis
from pcaflow.statistics.sensitivity import Sensitivity
from pcaflow.statistics.top_rows import TopRowAccumulator
from pcaflow.storage.files import InputFiles
from pcaflow.storage.manifest import Manifest, load_manifest
from pcaflow.storage.migrations import FORMAT_VERSION, migrate_record
from pcaflow.storage.model import build_model, load_verified_model, write_model
from pcaflow.storage.rows import load_preprocessor, load_table
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.table import Table
from tests.support import ROOT

STORED_DIRECTORY = ROOT / "tests/stored"
# Changing one of these keys changes the stored format, and needs a migration.
EXPECTED_KEYS = json.loads(Path(__file__).with_name("stored_keys.json").read_text())
ANY_KEY = "*"  # the key of every mapping that is not a record
METHOD_TYPES = {f"method {method.name}": method for method in TRANSFORMER_CLASSES}
RECORD_TYPES = METHOD_TYPES | {
    "manifest.json": Manifest,
    "model.json": Model,
    "verification.json": Verification,
    "steps/advice.json": list[Recommendation],
    "steps/clustering.json": Clustering,
    "steps/cluster_descriptions.json": list[ClusterDescription],
    "steps/comparison.json": Comparison,
    "steps/convergence.json": Convergence,
    "steps/cross_validation.json": CrossValidation,
    "steps/diagnosis.json": row_diagnostics.RowDiagnostics,
    "steps/gram.json": GramMetadata,
    "steps/interpretation.json": Interpretation,
    "steps/parallel.json": ParallelAnalysis,
    "steps/places.json": Locations,
    "steps/preparation.json": PreprocessingSummary,
    "steps/read/all.json": ReadMetadata,
    "steps/recipe.json": Preprocessor,
    "steps/scaling.json": Scaling,
    "steps/scan/all.json": scan.ScanStatistics,
    "steps/score_checks.json": ScoreChecks,
    "steps/sensitivity.json": Sensitivity,
    "steps/stability.json": BootstrapMetadata,
    "steps/supplement.json": SupplementaryStatistics,
    "steps/survey/all.counties.json": CountySums,
    "steps/survey/all.labels.json": LabelSums,
    "steps/survey/all.top.json": TopRowAccumulator,
    "steps/survey/all.json": row_diagnostics.DiagnosticsAccumulator,
    "steps/table.json": Table,
}
EXAMPLE_VALUES = {
    Any: "value",
    Preprocessor: Preprocessor(["depth"]),
    Settings: validate_settings(),
    bool: True,
    float: 1e-07,
    int: 3,
    str: "Zürich",
}


def make_example(annotation):
    """Return a value of type `annotation` in which every container has an item, and no field is None."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in EXAMPLE_VALUES:
        return EXAMPLE_VALUES[annotation]
    if is_dataclass(annotation) or is_typeddict(annotation):
        annotations = get_type_hints(annotation)
        names = [field.name for field in fields(annotation)] if is_dataclass(annotation) else annotations
        return annotation(**{name: make_example(annotations[name]) for name in names})
    if origin is dict:
        return {ANY_KEY: make_example(arguments[1])}
    if origin in (list, Sequence):
        return [make_example(arguments[0])]
    if origin is tuple:
        return tuple(map(make_example, arguments))
    if origin is Union:
        return make_example(arguments[0])
    assert origin is NDArray
    return np.ones((1, 1), dtype=arguments[0])


def serialize_record(record, directory):
    if isinstance(record, Model):
        write_model(record, directory / "model.json", directory / "eigenvectors.csv")
        return (directory / "model.json").read_text()
    return to_json(record.to_json() if isinstance(record, Preprocessor | Table) else record) + "\n"


def parse_record(name, stored):
    record_type = RECORD_TYPES[name]
    if record_type is Model:
        return build_model(stored, np.ones((1, 1)), name)
    if record_type in (Preprocessor, Table):
        return record_type.from_json(stored, name)
    return validate_record(record_type, stored, name)


def list_key_paths(value, prefix=()):
    if not isinstance(value, dict | list):
        return []
    key_paths = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(key, str) and key != ANY_KEY:
            key_paths.append((*prefix, key))
        key_paths += list_key_paths(item, (*prefix, key))
    return key_paths


def format_key_paths(stored):
    return [".".join(map(str, key_path)) for key_path in list_key_paths(stored)]


@pytest.mark.parametrize("name", RECORD_TYPES)
def test_round_trip_preserves_stored_keys_and_bytes(name, tmp_path):
    text = serialize_record(make_example(RECORD_TYPES[name]), tmp_path)
    assert format_key_paths(json.loads(text)) == EXPECTED_KEYS[name].split()
    assert serialize_record(parse_record(name, json.loads(text)), tmp_path) == text


@pytest.mark.parametrize("name", RECORD_TYPES)
def test_every_missing_or_unknown_key_is_an_error(name, tmp_path):
    stored = json.loads(serialize_record(make_example(RECORD_TYPES[name]), tmp_path))
    for *parent_path, key in list_key_paths(stored):
        without_key, with_unknown_key = deepcopy(stored), deepcopy(stored)
        del reduce(getitem, parent_path, without_key)[key]
        reduce(getitem, parent_path, with_unknown_key)["surplus"] = 1
        with pytest.raises(RecordError, match=rf"^{re.escape(name)} is damaged: .*\b{key}' is missing"):
            parse_record(name, without_key)
        with pytest.raises(RecordError, match=rf"^{re.escape(name)} is damaged: .*surplus'"):
            parse_record(name, with_unknown_key)


@dataclass(frozen=True)
class AliasedRecord:
    values: Array
    row_count: Annotated[int, Field(alias="rows")] = 0
    limit: float = 0.5


def test_alias_is_the_only_stored_key_of_its_field():
    stored = json.loads(to_json(AliasedRecord(values=np.ones(1), row_count=7)))
    assert stored == {"values": [1.0], "rows": 7, "limit": 0.5}
    assert validate_record(AliasedRecord, stored).row_count == 7
    with pytest.raises(RecordError, match="'rows' is missing"):
        validate_record(AliasedRecord, {"values": [], "row_count": 7, "limit": 0.5})


def test_integer_in_a_float_field_is_written_unchanged():
    record = validate_record(AliasedRecord, {"values": [], "rows": 7, "limit": 1})
    assert '"limit": 1\n' in to_json(record)


@pytest.mark.parametrize(
    ("key", "value"), [("rows", "7"), ("rows", True), ("limit", "1"), ("values", None), ("values", [{}])]
)
def test_value_of_another_type_is_an_error(key, value):
    with pytest.raises(RecordError, match=f"the value of '{key}' is not valid"):
        validate_record(AliasedRecord, {"values": [], "rows": 7, "limit": 0.5} | {key: value})


@pytest.mark.parametrize("directory", sorted(STORED_DIRECTORY.glob("format-2-models/models/*")), ids=lambda p: p.name)
def test_released_model_is_rewritten_with_only_the_new_keys(directory, tmp_path):
    expected = json.loads((directory / "model.json").read_text()) | {"format_version": FORMAT_VERSION}
    expected["schema"]["cleaning"]["literal_levels"] = {}
    expected["limits"]["reason"] = None
    expected["cluster_centers"] = None
    assert serialize_record(load_verified_model(directory)[0], tmp_path) == to_json(expected) + "\n"


@pytest.mark.parametrize("version", [1, 2])
def test_released_files_are_valid_after_migration(version):
    directory = STORED_DIRECTORY / f"format-{version}/results/survey"
    names = [name for name in RECORD_TYPES if (directory / name).exists() and name != "model.json"]
    if version == 1:
        names.remove("steps/scan/all.json")  # no step reads it
    assert len(names) > 10
    for name in names:
        migrated = migrate_record(json.loads((directory / name).read_text()), name, version, name)
        assert migrate_record(migrated, name, version, name) == migrated
        parse_record(name, migrated)
    manifest = load_manifest(directory)
    assert (manifest.shard_groups, manifest.runs_textbook_solver) == ({}, True)


def test_format_1_log_transform_and_imputation_migrate_to_preprocessor(tmp_path):
    stored = json.loads((STORED_DIRECTORY / "format-1/results/survey/steps/table.json").read_text())
    stored["cleaning"] |= {"transform": "log", "missing": "mean"}
    (tmp_path / "steps").mkdir()
    (tmp_path / "steps/table.json").write_text(
        json.dumps(stored | {"fill": [1.0, 2.0, 3.0, 4.0], "imputed": {"ph": 1}})
    )
    files = InputFiles(tmp_path, {"table": {"": "steps/table.json"}, "recipe": {}}, {}, {})
    files.format_version = 1
    names = ["depth", "flow", "load", "ph"]
    assert (load_table(files).variables, load_table(files).missing_counts) == (names, {"ph": 1})
    assert json.loads(to_json(load_preprocessor(files).to_json()))["steps"] == [
        {"method": "logarithms", "learnt": {"kinds": dict.fromkeys(names, "log")}},
        {"method": "mean", "learnt": {"means": dict(zip(names, [1, 2, 3, 4], strict=True)), "gaps": {"ph": 1}}},
    ]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("key", ["seed", "surplus"])
def test_migration_hides_no_missing_or_unknown_setting(version, key, tmp_path):
    path = Path(shutil.copy(STORED_DIRECTORY / f"format-{version}/results/survey/manifest.json", tmp_path))
    stored = json.loads(path.read_text())
    if stored["settings"].pop(key, None) is None:
        stored["settings"][key] = 1
    path.write_text(json.dumps(stored))
    with pytest.raises(PcaflowError, match=f"{re.escape(str(path))} is damaged: .*'{key}'"):
        load_manifest(tmp_path)


def test_error_names_the_key_within_a_preprocessing_step():
    stored = json.loads((STORED_DIRECTORY / "format-2-models/models/robust/model.json").read_text())
    del stored["recipe"]["steps"][0]["learnt"]["outside"]
    with pytest.raises(RecordError, match=r"model\.json is damaged: the key 'recipe\.steps\.0\.learnt\.outside' is"):
        build_model(stored, np.eye(7))
