"""Assemble the report's sections into a page."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from pcaflow.report import (
    component_sections,
    data_sections,
    group_sections,
    row_sections,
    top_row_sections,
    verification_sections,
)
from pcaflow.report.blocks import Block, ListBlock, Section, TextBlock
from pcaflow.report.cluster_section import build_cluster_sections, list_cluster_findings
from pcaflow.report.context import ReportContext
from pcaflow.report.findings import build_additional_findings, build_main_findings
from pcaflow.report.methods import METHODS_FILE, build_methods_section
from pcaflow.report.page import Page
from pcaflow.report.sensitivity_section import build_sensitivity_sections, summarize_sensitivity
from pcaflow.report.summary import get_method_name


@dataclass(frozen=True)
class ReportSummary:
    """The content of steps/findings.json. The index page reads it, including from results of earlier releases."""

    title: str
    is_synthetic: Annotated[bool, Field(alias="synthetic")]
    findings: list[str]
    display_names: dict[str, str]  # of the analyzed variables, for the terminal summary


def build_report(context: ReportContext) -> tuple[Page, ReportSummary]:
    """Return the report page, and its summary for the index page."""
    settings = context.files.params
    main_findings = [*build_main_findings(context), *list_cluster_findings(context), *summarize_sensitivity(context)]
    additional_findings = build_additional_findings(context)
    finding_blocks: list[Block] = [
        ListBlock(main_findings, "verdict"),
        row_sections.build_score_figure(context),
        TextBlock("Notes on the data and the fit", "heading"),
        ListBlock(additional_findings),
    ]
    sections = [
        Section("findings", "Summary", finding_blocks),
        data_sections.build_variance_section(context),
        component_sections.build_interpretation_section(context),
        row_sections.build_scores_section(context),
        *row_sections.build_map_sections(context),
        top_row_sections.build_top_row_section(context),
        *group_sections.build_group_sections(context),
        *build_cluster_sections(context),
        component_sections.build_stability_section(context),
        *build_sensitivity_sections(context),
        row_sections.build_outlier_section(context),
        data_sections.build_data_section(context),
        build_methods_section(),
        verification_sections.build_verification_section(context),
    ]
    names = context.display_names.by_source_name
    summary = ReportSummary(
        settings["title"] or settings["name"],
        settings["synthetic"],
        [*main_findings, *additional_findings],
        {name: names[name] for name in [*context.variables, *context.table.categories] if name in names},
    )
    page = Page(
        page_type=get_method_name(context),
        title=summary.title,
        is_synthetic=summary.is_synthetic,
        description=settings["description"],
        sections=sections,
        extra_files=["results.xlsx", "model.json", METHODS_FILE],
        directory_name=settings["name"],
    )
    return page, summary
