"""Merge the batches' T², Q, top rows and label sums."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.label_sums import LabelSums
from pcaflow.pipeline.recommendations import add_recommendations
from pcaflow.pipeline.row_statistics import compute_label_statistics, diagnose_rows, merge_top_rows
from pcaflow.report.row_naming import load_row_namer
from pcaflow.settings.steps import RecommendationSettings
from pcaflow.statistics.row_diagnostics import DiagnosticsAccumulator
from pcaflow.statistics.top_rows import TopRowAccumulator
from pcaflow.storage.fit_results import load_fit
from pcaflow.storage.model import load_model
from pcaflow.storage.result_tables import write_outliers
from pcaflow.storage.row_tables import write_label_tables, write_top_rows
from pcaflow.storage.sample import load_sample, open_raw_rows


def run(job: Job) -> None:
    model, fit, raw_rows = load_model(job), load_fit(job), open_raw_rows(job)
    name_row = load_row_namer(job, raw_rows.table)
    batches = (job.load_record(DiagnosticsAccumulator, "tally", batch) for batch in job.list_partitions("tally"))
    diagnostics = diagnose_rows(batches, fit, model, raw_rows.table, name_row)
    settings = RecommendationSettings.from_json(job.params["prepared"])
    diagnostics = add_recommendations(diagnostics, fit, model, load_sample(job).values, raw_rows, settings)
    job.save_output("diagnosis", diagnostics)
    job.link_output("distances", "distance_part")
    write_outliers(job.get_output_path("outliers"), diagnostics)

    top_parts = (job.load_record(TopRowAccumulator, "top_part", batch) for batch in job.list_partitions("top_part"))
    write_top_rows(job.get_output_path("top_rows"), merge_top_rows(top_parts, model, raw_rows.table, name_row))

    batch_sums = (job.load_record(LabelSums, "label_sums", batch) for batch in job.list_partitions("label_sums"))
    statistics = compute_label_statistics(batch_sums, model, fit.moments)
    job.save_output("supplement", statistics.summary)
    write_label_tables(job.get_output_path, statistics)
