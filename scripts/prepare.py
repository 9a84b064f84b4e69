"""Fit the preprocessor."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.preprocessing import fit_preprocessor
from pcaflow.settings.steps import PreprocessorSettings
from pcaflow.storage.rows import open_raw_table


def run(job: Job) -> None:
    rows, settings = open_raw_table(job), PreprocessorSettings.from_json(job.params["settings"])
    preprocessor = fit_preprocessor(rows.table, rows.build_stream(), settings)
    job.save_output("recipe", preprocessor.to_json())
    job.save_output("preparation", preprocessor.get_summary())
    job.log("fitted %s", ", ".join(step.name for step in preprocessor.steps) or "no preprocessing method")
