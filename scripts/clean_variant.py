"""Select a variant's rows and columns. If they are those of the analysis, link its files."""

from itertools import chain, islice

from pcaflow.execution.job import Job
from pcaflow.numerics.moments import pack_moments
from pcaflow.pipeline.variant_tables import check_applicability, clean_variant, drop_influential_rows
from pcaflow.settings.steps import InferenceSettings
from pcaflow.storage.model import load_model
from pcaflow.storage.rows import open_raw_table
from pcaflow.table.writing import iter_csv_rows, write_csv


def run(job: Job) -> None:
    rows, params = open_raw_table(job), job.params
    check_applicability(rows.table, params["automatic_keys"])
    if job.has_input("model"):
        table, raw_moments, dropped_rows = drop_influential_rows(rows, load_model(job))
        records = chain(islice(iter_csv_rows(job.get_input_path("dropped")), 1, None), dropped_rows)
    elif params["cleaning"]:
        table, raw_moments, dropped_rows = clean_variant(rows, InferenceSettings.from_json(params["cleaning"]))
        records = chain(dropped_rows)
    else:
        for name in ("table", "raw_moments", "dropped"):
            job.link_output(name, name)
        return
    job.save_output("table", table.to_json())
    job.save_output("raw_moments", pack_moments(raw_moments))
    write_csv(job.get_output_path("dropped"), ["file", "row", "reason", "label"], records)
