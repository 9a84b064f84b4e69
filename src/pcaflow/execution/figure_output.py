"""Write figures to a job's outputs NAME_svg and NAME_png."""

from collections.abc import Iterable

from matplotlib.figure import Figure

from pcaflow.execution.job import Job
from pcaflow.figures.saving import PRINT_DPI, RenderedFigure, render_figure


def save_figure(job: Job, name: str, figure: Figure) -> None:
    _write_figure(job, name, render_figure(figure, job.params["synthetic"]))


def save_maps(job: Job, figures: Iterable[tuple[str, Figure]]) -> None:
    """Save each map at print resolution. The first is also the output `map`, whose path is documented."""
    for index, (name, figure) in enumerate(figures):
        rendered = render_figure(figure, raster_dpi=PRINT_DPI)
        for output_name in [name] if index else [name, "map"]:
            _write_figure(job, output_name, rendered)


def _write_figure(job: Job, name: str, rendered: RenderedFigure) -> None:
    job.get_output_path(f"{name}_svg").write_bytes(rendered.svg)
    job.get_output_path(f"{name}_png").write_bytes(rendered.png)
