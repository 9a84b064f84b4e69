"""Name the variables and the rows on the page for new rows, as the model's own report does."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from pcaflow.errors import PcaflowError
from pcaflow.pipeline.model import Model
from pcaflow.provenance.files import read_json
from pcaflow.report.display_names import resolve_display_names
from pcaflow.report.locations import find_county_column, look_up_county_names
from pcaflow.storage.manifest import Manifest, get_verified_path

MAX_LABEL_COUNT, MAX_LABEL_LENGTH = 3, 80
LOCATIONS_PATH = "steps/places.json"


def load_variable_names(results_directory: Path, model: Model, manifest: Manifest) -> tuple[list[str], list[str]]:
    """Return the display names of the model's variables, and a message if their file is no longer usable."""
    schema, setting = model.schema, manifest.settings.display_names
    columns = [*schema.variables, *schema.categories, *schema.labels, *schema.excluded_columns]
    stored_path = results_directory / manifest.run.source_paths.get("display_names", "")
    try:
        names = resolve_display_names(stored_path if isinstance(setting, str) else setting, columns, model)
    except PcaflowError as error:
        return model.scaling.variables, [f"Variables have their source names. {error}"]
    return names.get_names(model.scaling.variables), []


def find_new_county_column(results_directory: Path, manifest: Manifest, labels: Mapping[str, pa.Array]) -> str | None:
    """Return the label with county codes: the one in the model's map, as a few new rows are weak evidence."""
    setting = manifest.settings.map
    if manifest.settings.synthetic:
        return None
    if LOCATIONS_PATH in manifest.artifacts and (results_directory / LOCATIONS_PATH).is_file():
        columns = read_json(get_verified_path(results_directory, manifest, LOCATIONS_PATH))["columns"]
        return find_county_column(labels, columns[0] if len(columns) == 1 else False)
    return find_county_column(labels, setting if isinstance(setting, bool) else setting.county or False)


def format_row_label(labels: Mapping[str, pa.Array], index: int, county_column: str | None) -> str:
    """Return the county's name and the first labels of row `index`. Floats are measurements, and identify no row."""
    columns = [column[index : index + 1] for column in labels.values() if not pa.types.is_floating(column.type)]
    county_columns = [look_up_county_names(labels[county_column][index : index + 1])] if county_column else []
    values = [column[0].as_py() for column in [*county_columns, *columns[:MAX_LABEL_COUNT]]]
    return " · ".join(str(value)[:MAX_LABEL_LENGTH] for value in values if value is not None)
