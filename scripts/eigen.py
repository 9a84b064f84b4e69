"""Compute the eigenpairs of the Gram matrix, and the principal components."""

from pcaflow.execution.job import Job
from pcaflow.numerics.gram import GramMetadata
from pcaflow.numerics.spectrum import Convergence
from pcaflow.pipeline.decomposition import Alignment, decompose_gram
from pcaflow.table.writing import read_matrix


def run(job: Job) -> None:
    metadata, alignment = job.load_record(GramMetadata, "gram_facts"), None
    gram, factor = job.load_input("gram"), job.load_input("factor") if metadata.is_wide else None
    if job.has_input("align"):
        alignment = Alignment(job.load_input("scaling")["variables"], *read_matrix(job.get_input_path("align")))
    components = job.params["components"]
    if isinstance(components, int):  # `model` refuses a count above the size
        components = min(components, len(gram))
    pairs, spectrum, flipped_indices = decompose_gram(gram, metadata.total_variance, factor, components, alignment)
    job.save_output("eigenvalues", pairs.eigenvalues)
    job.save_output("vectors", pairs.eigenvectors)
    job.save_output("axes", spectrum.components)
    job.save_output("convergence", Convergence(pairs.method, pairs.residual_history, flipped_indices))
    job.log("found %d pairs by %s", len(pairs.eigenvalues), pairs.method)
