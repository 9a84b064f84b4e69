"""Migrate the JSON files of earlier format versions to the current one, key by key.

Each function takes and returns parsed JSON, and leaves a file of the current format unchanged: the audit of an older
directory reads stored files together with recomputed ones.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pcaflow.errors import PcaflowError
from pcaflow.provenance.records import make_record_error, split_record

FORMAT_VERSION = 3

type Json = dict[str, Any]
type Migration = Callable[[Json], Json]


def get_format_version(stored: Any, path: Path | str) -> int:
    """Return the `format_version` in `stored`, the content of manifest.json or model.json, if it is supported."""
    version = split_record(stored, ["format_version"], path)[0]["format_version"]
    if type(version) is not int or version < 1:
        raise make_record_error(path, f"expected a positive integer for 'format_version', got {version!r}")
    if version > FORMAT_VERSION:
        raise PcaflowError(f"{path} has format version {version}, which needs a newer pcaflow.")
    return version


def migrate_record(stored: Any, relative_path: str, format_version: int, path: Path | str) -> Any:
    """Migrate `stored`, the content of `relative_path` in a directory of `format_version`. Errors name `path`."""
    for version in range(format_version, FORMAT_VERSION):
        for pattern, migrate in _MIGRATIONS[version].items():
            if fnmatchcase(relative_path, pattern):
                stored = _apply_migration(migrate, stored, path)
    return stored


def derive_format_1_preprocessor(table: Any, path: Path | str) -> Json:
    """Return the content of steps/recipe.json. Format 1 stored the logarithms and the means in steps/table.json."""

    def derive_preprocessor(stored: Json) -> Json:
        names = [column["name"] for column in stored["columns"] if column["role"] == "analysed"]
        means = None if stored["fill"] is None else dict(zip(names, stored["fill"], strict=True))
        return _build_preprocessor(names, stored["cleaning"]["transform"], means, stored["imputed"])

    return _apply_migration(derive_preprocessor, table, path)


def _apply_migration(migrate: Migration, stored: Any, path: Path | str) -> Json:
    try:
        return migrate(stored)
    except KeyError as error:
        raise make_record_error(path, f"the key {error} is missing") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise make_record_error(path, f"a value is not valid ({error})") from None


def _add_keys(stored: Json, /, **new_values: Any) -> Json:
    return stored | {key: value for key, value in new_values.items() if key not in stored}


def _remove_keys(stored: Json, *keys: str) -> Json:
    return {key: value for key, value in stored.items() if key not in keys}


# Format 1 to format 2


def _migrate_manifest_1(stored: Json) -> Json:
    settings = _add_keys(
        stored["settings"],
        license=None,
        header_rows=None,
        quoting=None,
        samples=None,
        pivot=None,
        metadata=None,
        variables=[],
        categories=[],
        summary_rows="auto",
        gap_codes="auto",
        flags=None,
        nondetects=None,
        savgol=None,
        top=None,
        robust=False,
        oblimin=False,
        align=None,
        plots={},
        map=True,
    )
    shards = {name: _add_keys(shard, packs=False) for name, shard in stored["shards"].items()}
    return stored | {"settings": settings, "shards": shards, "source": _add_keys(stored["source"], companions={})}


def _migrate_cleaning_1(stored: Json) -> Json:
    cleaning = _remove_keys(stored, "transform")
    return _add_keys(cleaning, variables=[], categories=[], column_codes={}, flags=None, nondetects=False)


def _build_preprocessor(names: list[str], transform: Any, means: Json | None, missing_counts: Json) -> Json:
    steps = []
    if transform:
        transforms = transform if isinstance(transform, dict) else dict.fromkeys(names, transform)
        steps.append({"method": "logarithms", "learnt": {"kinds": transforms}})
    if means is not None:
        fitted_parameters = {"means": {name: means[name] for name in names}, "gaps": missing_counts}
        steps.append({"method": "mean", "learnt": fitted_parameters})
    return {"inputs": names, "categories": [], "steps": steps}


def _migrate_model_1(stored: Json) -> Json:
    if "schema" in stored:
        return stored
    cleaning = stored["cleaning"]
    schema = {
        "cleaning": _migrate_cleaning_1(cleaning),
        "variables": stored["columns"],
        "categories": [],
        "labels": stored["labels"],
        "left_out": cleaning["exclude"],
        "summaries": {},
    }
    preprocessor = _build_preprocessor(stored["columns"], cleaning["transform"], stored["fill"], {})
    model = _remove_keys(stored, "cleaning", "columns", "labels", "fill")
    return _add_keys(model, schema=schema, recipe=preprocessor, solver="repeated squaring", kept_by="", rotation=None)


def _migrate_shard_metadata_1(stored: Json, source_row_count: int) -> Json:
    """Format 1 stored the row of a total above the data, and the first of the aggregate rows below it."""
    aggregate_rows = {}
    if stored.get("opening_total"):
        aggregate_rows["a total of the rows below"] = [stored["opening_total"]]
    if first_row := stored["totals_row"]:
        aggregate_rows["a summary of the rows above"] = list(
            range(first_row, min(first_row + 1000, source_row_count + 1))
        )
    return _remove_keys(stored, "opening_total", "totals_row") | {"summaries": aggregate_rows}


def _migrate_table_1(stored: Json) -> Json:
    if "usual_column" in stored:
        return stored
    table = _remove_keys(stored, "fill", "imputed") | {
        "cleaning": _migrate_cleaning_1(stored["cleaning"]),
        "segments": [
            _migrate_shard_metadata_1(shard_metadata, stored["source_rows"]) for shard_metadata in stored["segments"]
        ],
        "gaps": stored["imputed"],
        "names": [column["name"] for column in stored["columns"]],
        "usual_column": {"name": "", "role": "analysed", "reason": "", "blanks": 0, "holds": "numbers"},
    }
    return _add_keys(table, censored={}, key=None, caption=None, notes=[], units={}, descriptions={}, value_labels={})


def _migrate_read_metadata_1(stored: Json) -> Json:
    return _add_keys(
        stored,
        quoting=True,
        units={},
        descriptions={},
        value_labels={},
        labels={},
        repeated=[],
        notes=[],
        reshaped=None,
        joined=None,
    )


def _migrate_interpretation_1(stored: Json) -> Json:
    return _add_keys(stored, strong=[], kept_by="", worth=0, worth_by="", adequacy=None, rotation=None)


# Format 2 to format 3. A preprocessor has the new key `supplementary` only if it transforms a supplementary variable.


def _migrate_manifest_2(stored: Json) -> Json:
    stored = stored | {
        "settings": _add_keys(
            stored["settings"], table=None, clusters=None, keep_rows=[], display_names=None, sensitivity=None
        )
    }
    return _add_keys(stored, shard_groups={}, runs_textbook_solver=True)


def _migrate_cleaning_2(stored: Json) -> Json:
    rules = [_add_keys(rule, min=None, max=None, inverted=False) for rule in stored["cleaning"]["drop_rows"]]
    return stored | {"cleaning": _add_keys(stored["cleaning"], literal_levels={}) | {"drop_rows": rules}}


def _migrate_model_2(stored: Json) -> Json:
    return _add_keys(stored, cluster_centers=None) | {
        "schema": _migrate_cleaning_2(stored["schema"]),
        "limits": _add_keys(stored["limits"], reason=None),
    }


def _migrate_row_summary_2(stored: Json) -> Json:
    if "contributors" in stored:
        return stored | {"contributors": [_add_keys(row, identity=None) for row in stored["contributors"]]}
    return _add_keys(stored, rotated_powers=[[], []]) if "powers" in stored else stored


# By the format version that they migrate from, and by path. No step reads the steps/scan/ of format 1.
_MIGRATIONS: dict[int, dict[str, Migration]] = {
    1: {
        "manifest.json": _migrate_manifest_1,
        "model.json": _migrate_model_1,
        "verification.json": lambda stored: _add_keys(stored, solver=""),
        "steps/convergence.json": lambda stored: _add_keys(stored, flipped=[]),
        "steps/diagnosis.json": lambda stored: _add_keys(stored, fragile=[], advice=[]),
        "steps/interpretation.json": _migrate_interpretation_1,
        "steps/parallel.json": lambda stored: _add_keys(stored, simulated=False),
        "steps/read/*.json": _migrate_read_metadata_1,
        "steps/stability.json": lambda stored: _add_keys(stored, caveat=""),
        "steps/supplement.json": lambda stored: _add_keys(stored, labels=[]),
        "steps/table.json": _migrate_table_1,
    },
    2: {
        "manifest.json": _migrate_manifest_2,
        "model.json": _migrate_model_2,
        "steps/gram.json": lambda stored: _add_keys(stored, size=None),
        "steps/parallel.json": lambda stored: _add_keys(stored, failure=""),
        "steps/stability.json": lambda stored: _add_keys(stored, absence_reasons=[]),
        "steps/table.json": _migrate_cleaning_2,
        "steps/supplement.json": lambda stored: _add_keys(stored, rotated_labels=[]),
        "steps/survey/*.json": _migrate_row_summary_2,
    },
}
