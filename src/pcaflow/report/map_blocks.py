"""Place the maps on the page, within a byte budget."""

from collections.abc import Sequence

from pcaflow.errors import format_list
from pcaflow.report.blocks import Block, CollapsibleBlock, FigureBlock, TextBlock
from pcaflow.report.context import ReportContext
from pcaflow.report.locations import list_mapped_components

MAX_EMBEDDED_BYTES = 1_700_000  # of SVG; the explorer needs the rest of the page
EXPANDED_COMPONENT_COUNT = 2  # principal, and as many rotated


def build_map_blocks(context: ReportContext, subject: str, note: str, source_files: Sequence[str]) -> list[Block]:
    """Return one figure for each map. `subject` is such as "in 8 counties", and `note` ends the first caption."""
    components = list_mapped_components(context.locations.component_count, context.model)
    components.sort(key=lambda name: int(name[2:]))
    leading = sorted(name for name in components if int(name[2:]) <= EXPANDED_COMPONENT_COUNT)
    clusters = ["cluster"] if context.has_file("figures/map_cluster.svg") else []
    expanded: list[Block] = []
    collapsed: list[Block] = []
    omitted_files, total_bytes = [], 0
    for name in dict.fromkeys([*leading, *clusters, *components]):
        file, quantity = f"figures/map_{name}.svg", "Clusters" if name in clusters else f"{name} scores"
        total_bytes += context.get_path(file).stat().st_size
        if expanded and total_bytes > MAX_EMBEDDED_BYTES:
            omitted_files.append(file)
            continue
        caption = f"{quantity} {subject}.{'' if expanded else f' {note}'}"
        figure = FigureBlock(f"map_{name}", caption, f"Map: {quantity} {subject}.", source_files)
        (expanded if name in (*leading, *clusters) else collapsed).append(figure)
    if collapsed:
        expanded.append(CollapsibleBlock("Maps of further components", collapsed))
    if omitted_files:
        expanded.append(TextBlock(f"The results directory also has {format_list(omitted_files, 12)}."))
    return expanded
