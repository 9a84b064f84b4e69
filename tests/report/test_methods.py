"""methods.md describes what ran."""

import html
import re
import tomllib

import numpy as np
import pytest
import yaml

from pcaflow.audit.stored_results import StoredResults
from pcaflow.report.display_names import DisplayNames
from pcaflow.report.markdown import escape_markdown
from pcaflow.report.methods import describe_step
from pcaflow.report.references import REFERENCES, list_references
from pcaflow.storage.model import load_verified_model
from tests.report.browser import requires_chromium
from tests.support import ROOT, make_example_frame, read_csv, run_rules

MODELS_DIRECTORY = ROOT / "tests/stored/format-2-models/models"


def check_references(text):
    """Assert that the citations in `text` and its list of references match."""
    paragraph, references = text.split("## References")
    cited_years = sorted(year for _, year in set(re.findall(r"([^(;]+), ((?:19|20)\d\d)(?=[);])", paragraph)))
    assert cited_years == sorted(re.findall(r"^- .*?\((\d{4})\)", references, re.MULTILINE))


def test_paragraph_states_rows_columns_solver_rule_and_versions(completed_project):
    results_directory = completed_project / "results/survey"
    text = (results_directory / "methods.md").read_text()
    ratio = read_csv(results_directory / "variance.csv")["cumulative"][1]
    for expected in [
        "The synthetic data were read from survey.csv.",
        "Of 60 rows, 59 were retained and 1 dropped (missing value in flow: 1).",
        "Of 8 columns, 4 entered the analysis (depth, flow, load, ph).",
        "site (it holds text)",
        "weighted by people",
        "from the correlation matrix by power iteration with repeated squaring",
        f"We retained 2 components ({ratio:.1%} of the variance): a number set by the analyst.",
        "of 20 permutations",
        "varimax with Kaiser normalisation (Kaiser, 1958)",
        "20 bootstrap resamples",
        f"NumPy {np.__version__}",
    ]:
        assert expected in text
    assert not re.search("oblimin|imputed|cross-validation|DESeq2", text)
    check_references(text)
    page = html.unescape((results_directory / "report.html").read_text())
    assert text.splitlines()[2] in page


@requires_chromium
def test_button_copies_the_paragraph_and_references(completed_project, open_page):
    results_directory = completed_project / "results/survey"
    page = open_page(results_directory / "report.html", permissions=["clipboard-read", "clipboard-write"])
    page.click("#copy-methods")
    page.wait_for_selector("#copy-methods-status:has-text('Copied.')")
    lines = (results_directory / "methods.md").read_text().splitlines()
    expected = [line.removeprefix("- ") for line in lines if line and not line.startswith("#")]
    assert page.evaluate("navigator.clipboard.readText()").split("\n\n") == expected


def test_disabled_statistics_are_not_described_and_names_stay_text(tmp_path):
    make_example_frame().rename(columns={"ph": "<b>*ph*</b>"}).to_csv(tmp_path / "t.csv", index=False)
    settings = {"components": "cv", "resamples": 0, "permutations": 0, "scaling": "center", "seed": 7}
    results_directory = run_rules(tmp_path, report=True, source="t.csv", **settings)
    text = (results_directory / "methods.md").read_text()
    for expected in ["All 40 rows", "covariance matrix", "10-fold cross-validation", "seed 7", r"\<b\>\*ph\*\</b\>"]:
        assert expected in text
    assert not re.search("bootstrap|parallel|synthetic", text)
    check_references(text)
    assert "<b>*ph*" not in (results_directory / "report.html").read_text()

    # An audit in another environment must replay the report with the versions that ran.
    stored = StoredResults(results_directory, None)
    stored.manifest.jobs["write_report"].settings["versions"]["snakemake"] = "9.0"
    assert stored.graph.jobs["write_report"].params["versions"]["snakemake"] == "9.0"


EXPECTED_PHRASES = {
    "clr": "centred log-ratios (Aitchison, 1983)",
    "famd": "factor analysis of mixed data",
    "log": "all numeric variables were transformed to",
    "mca": "multiple correspondence analysis",
    "missing_mean": "replaced by their column's mean",
    "missing_model": "regularised iterative PCA with",
    "nondetects_half": "half of their limit",
    "nondetects_model": "conditional expectations",
    "rank": "average ranks",
    "robust": "ROBPCA (Hubert et al., 2005), at 99.5% limits",
    "savgol": "polynomial degree 2",
    "snv": "standard normal variate",
    "top": "the 4 with the largest variance",
    "vst": "DESeq2 (Love et al., 2014)",
}


@pytest.mark.parametrize(("name", "expected"), EXPECTED_PHRASES.items())
def test_preprocessing_step_is_described_with_its_references(name, expected):
    preprocessor = load_verified_model(MODELS_DIRECTORY / name)[0].preprocessor
    text = " ".join(
        line for step in preprocessor.steps for line in describe_step(step, preprocessor.input_names, DisplayNames())
    )
    assert expected in text
    assert len(list_references(text)) == len(re.findall(r", \d{4}\)", text))


def test_each_reference_has_the_author_and_year_of_its_citation():
    for citation, reference in REFERENCES.items():
        assert reference.startswith(re.split("[ ,]", citation)[0] + ",")
        assert f"({citation[-4:]})." in reference


def test_markdown_escaping_preserves_ordinary_names():
    assert escape_markdown("total_n R&D\n_a_ &amp; [x](y)") == r"total_n R&D \_a\_ \&amp; \[x\](y)"


def test_citation_file_matches_the_package():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert [citation[key] for key in ("title", "version", "license")] == [
        project[key] for key in ("name", "version", "license")
    ]
    assert citation["authors"][0]["name"] in (ROOT / "LICENSE").read_text()
