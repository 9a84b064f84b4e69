"""A fitted model as built-in types and arrays, so that a pickle names no internal module.

`model` is the text of model.json with its format version, so a later release migrates it as it does a saved model.
"""

import json
from typing import Any

from pcaflow.numerics.moments import pack_moments, unpack_moments
from pcaflow.numerics.verification import Verification
from pcaflow.pipeline.in_memory.fitted_model import FittedModel
from pcaflow.provenance.files import to_json
from pcaflow.provenance.records import validate_record
from pcaflow.readers.memory import Backend
from pcaflow.settings.analysis import Settings
from pcaflow.statistics.clustering.records import ClusterDescription
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.retention import ParallelAnalysis
from pcaflow.storage.model import build_model, build_model_record


def encode_fitted_model(fitted: FittedModel) -> dict[str, Any]:
    """Return the state of `fitted`. Its column headers remain the user's own objects."""
    evidence = fitted.evidence
    return {
        "model": to_json(build_model_record(fitted.model)),
        "eigenvectors": fitted.model.components,
        "settings": fitted.settings.to_json(),
        "moments": fitted.moments and pack_moments(fitted.moments),
        "eigenvalues": fitted.all_eigenvalues,
        "verification": fitted.verification and to_json(fitted.verification),
        "parallel": to_json(evidence) if isinstance(evidence, ParallelAnalysis) else None,
        "cross_validation": to_json(evidence) if isinstance(evidence, CrossValidation) else None,
        "dropped_counts": dict(fitted.dropped_counts),
        "messages": fitted.messages,
        "decimal_separator": fitted.decimal_separator,
        "headers": fitted.headers,
        "is_array": fitted.is_array,
        "backend": fitted.backend.value,
        "cluster_descriptions": to_json(fitted.cluster_descriptions),
    }


def decode_fitted_model(state: dict[str, Any]) -> FittedModel:
    """Invert `encode_fitted_model`."""

    def decode_record[T](record_type: type[T], key: str) -> T | None:
        return None if state.get(key) is None else validate_record(record_type, json.loads(state[key]))

    return FittedModel(
        model=build_model(json.loads(state["model"]), state["eigenvectors"]),
        settings=Settings.from_json(state["settings"]),
        moments=None if state["moments"] is None else unpack_moments(state["moments"]),
        all_eigenvalues=state["eigenvalues"],
        verification=decode_record(Verification, "verification"),
        evidence=decode_record(ParallelAnalysis, "parallel") or decode_record(CrossValidation, "cross_validation"),
        dropped_counts=state["dropped_counts"],
        messages=state["messages"],
        decimal_separator=state["decimal_separator"],
        headers=state["headers"],
        is_array=state["is_array"],
        backend=Backend(state["backend"]),
        cluster_descriptions=decode_record(list[ClusterDescription], "cluster_descriptions") or [],
    )
