"""Legends below a panel, whose height is known before they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pcaflow.figures import style
from pcaflow.figures.groups import Groups
from pcaflow.figures.name_abbreviation import abbreviate_names, abbreviate_text, estimate_text_width

LINE_HEIGHT, LEFT_MARGIN, MARKER_WIDTH, COLUMN_GAP = 0.17, 0.1, 0.17, 0.19  # inches


@dataclass(frozen=True)
class Legend:
    title: str
    labels: list[str]
    colors: list[str]
    markers: list[str]
    marker_size: float = 5.5

    @staticmethod
    def from_color_groups(
        groups: Groups, has_shape_groups: bool, notes: Sequence[str] = (), title_note: str = ""
    ) -> Legend:
        """Build a legend, appending `notes` to the first group names and `title_note` to the title."""
        names = abbreviate_names(groups.names, 28)
        labels = [name + note for name, note in zip(names, notes, strict=False)] + names[len(notes) :]
        is_uniform = has_shape_groups or groups.is_ordered
        markers = ["o" if is_uniform else style.get_marker(index) for index in range(len(names))]
        return Legend(abbreviate_text(groups.title, 44) + title_note, labels, groups.colors, markers)

    @staticmethod
    def from_shape_groups(groups: Groups) -> Legend:
        names = abbreviate_names(groups.names, 28)
        markers = [style.get_marker(index) for index in range(len(names))]
        return Legend(abbreviate_text(groups.title, 44), names, [style.GRAY for _ in names], markers)

    @property
    def line_count(self) -> int:
        column_width = estimate_text_width(self.labels) + MARKER_WIDTH + COLUMN_GAP
        return ceil(len(self.labels) / max((style.FIGURE_WIDTH - 2 * LEFT_MARGIN + COLUMN_GAP) // column_width, 1))

    @property
    def height(self) -> float:
        return LINE_HEIGHT * (self.line_count + len(self.title.splitlines())) + 0.08

    def make_handles(self) -> list[Line2D]:
        return [
            Line2D([], [], linestyle="", marker=marker, color=color, markersize=self.marker_size, markeredgewidth=0)
            for color, marker in zip(self.colors, self.markers, strict=True)
        ]

    def draw(self, figure: Figure, top: float) -> None:
        """Draw the entries column by column, `top` inches down. `Figure.legend` would lay them out on every draw."""

        def get_position(left: float, line_index: float) -> tuple[float, float]:
            return left / style.FIGURE_WIDTH, 1 - (top + LINE_HEIGHT * line_index) / figure.get_figheight()

        title_lines, line_count, left = self.title.splitlines(), self.line_count, LEFT_MARGIN
        for index, line in enumerate(title_lines):
            figure.text(*get_position(left, index + 0.75), line, size=style.SMALL_FONT_SIZE)
        for index, (label, handle) in enumerate(zip(self.labels, self.make_handles(), strict=True)):
            if index and index % line_count == 0:
                left += estimate_text_width(self.labels[index - line_count : index]) + MARKER_WIDTH + COLUMN_GAP
            line_index = len(title_lines) + index % line_count
            x, y = get_position(left + 0.06, line_index + 0.5)
            handle.set_data([x], [y])
            figure.add_artist(handle)
            figure.text(*get_position(left + MARKER_WIDTH, line_index + 0.75), label, size=style.SMALL_FONT_SIZE)


def build_legends(
    color_groups: Groups | None, shape_groups: Groups | None, notes: Sequence[str] = (), title_note: str = ""
) -> list[Legend]:
    legends = (
        [Legend.from_color_groups(color_groups, shape_groups is not None, notes, title_note)] if color_groups else []
    )
    return [*legends, Legend.from_shape_groups(shape_groups)] if shape_groups else legends


def draw_legends(figure: Figure, legends: Sequence[Legend], top: float) -> None:
    for legend in legends:
        legend.draw(figure, top)
        top += legend.height


def create_figure_with_legends(
    xlabel: str, ylabel: str, height: float, legends: Sequence[Legend], axes: Axes | None = None
) -> tuple[Figure, Axes]:
    """Return a one-panel figure with `legends` below the panel. The caller's `axes` get one matplotlib legend."""
    figure, panel = style.create_single_panel_figure(
        "", xlabel, ylabel, height, footer_height=sum(legend.height for legend in legends), axes=axes
    )
    if axes is None:
        draw_legends(figure, legends, style.TOP_MARGIN + height + style.BOTTOM_MARGIN)
    elif legends:
        panel.legend(
            [handle for legend in legends for handle in legend.make_handles()],
            [label for legend in legends for label in legend.labels],
            title=", ".join(legend.title.partition("\n")[0] for legend in legends),
            frameon=True,  # without a frame, its markers would look like data
        ).set_zorder(10)
    return figure, panel
