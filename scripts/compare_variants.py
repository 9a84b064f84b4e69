"""Match the components of each variant with those of the analysis, and compare the rows' ranks."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.sensitivity import VariantFit, build_rank_schema, compare_variants
from pcaflow.settings.variants import VariantStatus
from pcaflow.statistics.sensitivity import MAX_COMPARED_COMPONENTS, SENSITIVITY_COLUMNS
from pcaflow.storage.mapped_arrays import MappedArrayAllocator
from pcaflow.storage.variants import load_reference_fit, load_variant_fit
from pcaflow.table.writing import open_parquet_writer, write_csv


def run(job: Job) -> None:
    component_count = min(MAX_COMPARED_COMPONENTS, len(job.load_input("model")["eigenvalues"]))
    reference = load_reference_fit(job, component_count + 1)  # the last may be tied with the next
    variants = (
        VariantFit(VariantStatus(**status), None) if status["failure"] else load_variant_fit(job, name)
        for name, status in job.params["statuses"]
    )
    path = job.get_output_path("rank_ranges")
    with open_parquet_writer(path, build_rank_schema(reference.table, component_count)) as write_batch:
        result = compare_variants(reference, variants, component_count, write_batch, MappedArrayAllocator(path.parent))
    write_csv(job.get_output_path("sensitivity"), SENSITIVITY_COLUMNS, result.iter_table_rows())
    job.save_output("sensitivity_summary", result)
