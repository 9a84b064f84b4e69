"""Check that standard terms lead to the right documentation page, and that anchor links resolve."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE_PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_headings(page_path):
    """Return the lowercase headings of `page_path`, ignoring comments in code blocks."""
    prose = re.sub(r"```.*?```", "", page_path.read_text(), flags=re.DOTALL)
    return re.findall(r"^#+ (.+)", prose.lower(), re.MULTILINE)


@pytest.mark.parametrize(
    ("term", "page"),
    [
        ("imputation", "docs/preparation.md"),
        ("preprocessing", "docs/preparation.md"),
        ("outlier", "docs/preparation.md"),
        ("outlier", "docs/method.md"),
        ("scree", "docs/figures.md"),
        ("explained variance", "docs/outputs.md"),
        ("missing value", "docs/your-table.md"),
    ],
)
def test_term_occurs_in_page_heading_and_readme_table(term, page):
    readme_lines = (ROOT / "README.md").read_text().lower().splitlines()
    (table_row,) = [line for line in readme_lines if line.startswith("| [") and f"]({page})" in line]
    assert term in table_row
    assert any(term in heading for heading in read_headings(ROOT / page))


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_anchor_links_match_headings(page_path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page_path.read_text()):
        headings = read_headings(page_path.parent / target if target else page_path)
        assert anchor in {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}
