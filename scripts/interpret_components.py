"""Compute the loadings, and the component count by each retention rule."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.component_statistics import interpret_components
from pcaflow.settings.fit import RotationSettings
from pcaflow.storage.fit_results import load_cross_validation, load_parallel_analysis
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.result_tables import write_communalities, write_retention
from pcaflow.storage.rows import load_moments
from pcaflow.table.writing import write_matrix


def run(job: Job) -> None:
    model, spectrum, evidence = (
        load_model(job),
        load_spectrum(job),
        (load_parallel_analysis(job), load_cross_validation(job)),
    )
    names, rotation_method = model.scaling.variables, RotationSettings.from_params(job.params).rotation_method
    description = interpret_components(model, load_moments(job), spectrum, *evidence, rotation_method)
    job.save_output("interpretation", description.interpretation)
    write_matrix(job.get_output_path("loadings"), names, description.variable_statistics.loadings)
    write_matrix(job.get_output_path("contributions"), names, description.variable_statistics.contributions)
    write_matrix(job.get_output_path("cos2"), names, description.variable_statistics.cos2)
    write_communalities(job.get_output_path("communalities"), names, description)
    recommended_count = description.interpretation.recommended_component_count
    write_retention(job.get_output_path("retention"), spectrum.eigenvalues, description.thresholds, recommended_count)
