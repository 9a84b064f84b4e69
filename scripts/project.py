"""Score one batch of shards, and store the scores' moments for `check_scores`."""

from pcaflow.execution.job import Job
from pcaflow.numerics.moments import pack_moments
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.projection import build_score_schema, project_table
from pcaflow.provenance.records import prebuild_validators
from pcaflow.storage.model import load_model
from pcaflow.storage.rows import open_raw_table
from pcaflow.table.writing import open_parquet_writer


def warm_up() -> None:
    prebuild_validators(Model)
    with limit_blas_threads():  # finds the BLAS libraries
        pass


def run(job: Job) -> None:
    model, rows = load_model(job), open_raw_table(job)
    with open_parquet_writer(job.get_output_path("score_part"), build_score_schema(rows.table, model)) as write_batch:
        score_moments = project_table(model, rows, job.params["shards"], write_batch)
    job.save_output("score_moments", pack_moments(score_moments))
