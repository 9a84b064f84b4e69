"""List every report in the results directory."""

from pcaflow.execution.job import Job
from pcaflow.planning.outputs import append_checksum
from pcaflow.report.page import load_template


def run(job: Job) -> None:
    analyses = {
        name: job.load_input("findings", name)
        for name in job.list_partitions("findings")
        if job.has_input("findings", name)
    }
    job.get_output_path("index").write_bytes(
        append_checksum(load_template("index.html.j2").render(analyses=analyses).encode())
    )
