"""Select the components to retain, calibrate their limits, and store the model and the recommendations."""

from dataclasses import replace

from pcaflow.execution.job import Job
from pcaflow.pipeline.limits import CalibrationRows, calibrate_limits
from pcaflow.pipeline.model_selection import select_model
from pcaflow.pipeline.recommendations import recommend_imputation
from pcaflow.settings.fit import RotationSettings
from pcaflow.settings.steps import PreprocessorSettings, RecommendationSettings
from pcaflow.statistics.clustering.records import Clustering
from pcaflow.statistics.gaussian_limits import compute_gaussian_limits
from pcaflow.storage.fit_results import load_cross_validation, load_fit, load_parallel_analysis
from pcaflow.storage.model import write_model
from pcaflow.storage.result_tables import write_variance
from pcaflow.storage.rows import open_preprocessed_table


def run(job: Job) -> None:
    rows, fit, params = open_preprocessed_table(job), load_fit(job), job.params
    evidence = load_parallel_analysis(job) if job.has_input("parallel") else load_cross_validation(job)
    rotation_method = RotationSettings.from_params(params).rotation_method
    model = select_model(
        rows.table, rows.preprocessor, fit, params["components"], params["alpha"], rotation_method, evidence
    )
    if job.format_version < 3:  # the audit replays a released result
        model = replace(model, limits=compute_gaussian_limits(fit, model.component_count, params["alpha"]))
    else:
        settings = PreprocessorSettings.from_json(params["settings"]).replace(scaling=fit.scaling.method)
        model = calibrate_limits(model, fit, CalibrationRows.from_table(rows, settings))
    if job.has_input("clustering"):
        model = replace(model, cluster_centers=job.load_record(Clustering, "clustering").centers)
    write_model(model, job.get_output_path("model"), job.get_output_path("eigenvectors"))
    write_variance(job.get_output_path("variance"), fit.spectrum)
    job.save_output("advice", recommend_imputation(rows.table, RecommendationSettings.from_json(params["prepared"])))
