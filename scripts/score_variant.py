"""Score the rows on a variant's leading components, check the scores, and write the loadings."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.projection import build_score_schema, project_table, verify_scores
from pcaflow.storage.rows import open_raw_table
from pcaflow.storage.variants import load_loadings, load_variant_model
from pcaflow.table.writing import open_parquet_writer, write_matrix


def run(job: Job) -> None:
    model, rows = load_variant_model(job), open_raw_table(job)
    with open_parquet_writer(job.get_output_path("variant_scores"), build_score_schema(rows.table, model)) as write:
        score_moments = project_table(model, rows, None, write)
    job.save_output("score_checks", verify_scores(model, filter(None, [score_moments])))
    loadings = load_loadings(job, model.component_count)
    write_matrix(job.get_output_path("loadings"), loadings.variables, loadings.values)
