"""Write the report as one offline page, and its methods paragraph."""

from functools import partial

from pcaflow.execution.job import Job
from pcaflow.report.contents import build_report
from pcaflow.report.context import ReportContext
from pcaflow.report.explorer import build_explorer
from pcaflow.report.methods import write_methods
from pcaflow.report.page import load_template, write_page


def warm_up() -> None:
    for name in ("sections.html.j2", "page.html.j2"):
        load_template(name)


def run(job: Job) -> None:
    context = ReportContext(job)
    page, summary = build_report(context)
    methods = write_methods(context, job.get_output_path("methods"))
    write_page(job.get_output_path("page"), page, context.get_path, partial(build_explorer, context), methods=methods)
    job.save_output("findings", summary)
