"""Pack one analysis as an RO-Crate, and print what it discloses."""

from pcaflow.execution.job import Job
from pcaflow.report.crate import write_crate
from pcaflow.storage.disclosure import list_archive_disclosures, print_disclosures
from pcaflow.storage.model import load_verified_model


def run(job: Job) -> None:
    for artifact in job.list_partitions("artifacts"):
        job.get_input_path("artifacts", artifact)  # verifies its checksum
    directory = job.get_input_path("manifest").parent
    model, manifest = load_verified_model(directory)
    disclosures = list_archive_disclosures(directory, manifest, model)
    write_crate(job.get_output_path("crate"), directory, manifest, model, disclosures)
    print_disclosures(f"{manifest.name}: ro-crate.zip", disclosures)
