"""`--deep` supports every table layout and method, and detects results that do not match the synthetic source."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.errors import PcaflowError
from pcaflow.preprocessing import censored_normal, imputation
from pcaflow.preprocessing.feature_selection import TopVarianceSelector
from pcaflow.provenance.checksums import compute_sha256
from tests.audit.tampering import make_replacement, perturb_number
from tests.support import make_example_frame, run_rules


def get_deep_output(results):
    return " ".join(run_deep_audit(StoredResults(results, None)))


def replace_source(results, source, edit):
    """Apply `edit` to `source`, and record its new hash in the manifest without rerunning."""
    old_hash = compute_sha256(source)
    edit(source)
    make_replacement(old_hash, compute_sha256(source))(results / "manifest.json")


def write_row_names(directory):
    make_example_frame().set_index("site").to_csv(directory / "t.tsv", sep="\t", index_label=False)
    return {"source": "t.tsv"}


def write_date_header(directory):
    months = [datetime(2026, month, 1) for month in (1, 2, 3, 4)]
    make_example_frame().set_index("site").set_axis(months, axis=1).to_excel(directory / "t.xlsx")
    return {"source": "t.xlsx"}


def write_whitespace_delimited(directory):
    (directory / "t.txt").write_text(
        make_example_frame().assign(site=[f"s{n}" for n in range(40)]).to_string(index=False)
    )
    return {"source": "t.txt", "delimiter": "whitespace"}


def write_header_rows(directory):
    header_text = "A title,,,,\n,water,,soil,\nsite,depth,flow,depth,flow\n,m,m/s,cm,mm/h\n"
    (directory / "t.csv").write_text(header_text + make_example_frame().to_csv(index=False, header=False))
    return {"source": "t.csv", "header": 2, "header_rows": 3}


def write_flags_and_sentinels(directory):
    frame = make_example_frame().astype({"flow": object})
    frame.loc[[1, 2], "flow"], frame.loc[[5, 6], "load"], frame.loc[9, "ph"] = ["22,4 p", ":"], -200, 99
    frame["flow"] = frame["flow"].astype(str).str.replace(".", ",")
    frame.to_csv(directory / "t.csv", sep=";", decimal=",", index=False)
    return {"source": "t.csv", "flags": "strip", "missing_values": [-200, {"value": 99, "columns": ["ph"]}]}


def write_ditto_marks(directory):
    lines = [
        f"{'Bern' if n % 3 == 0 else chr(34)}\t{a}\t{b}\t{c}"
        for n, (_, a, b, c, _) in enumerate(make_example_frame().values)
    ]
    (directory / "t.tsv").write_text("\n".join(["town\ta\tb\tc", *lines, ""]))
    return {"source": "t.tsv"}


def write_merged_cells(directory):
    make_example_frame().to_excel(directory / "t.xlsx", index=False)
    workbook = openpyxl.load_workbook(directory / "t.xlsx")
    for cells in ("A2:A4", "C6:C8"):
        workbook.active.merge_cells(cells)
    workbook.save(directory / "t.xlsx")
    return {"source": "t.xlsx"}


def write_spss(directory):
    frame = make_example_frame().assign(basin=[1.0, 2.0] * 20)
    frame.loc[4, "ph"] = 99
    write_options = {"variable_value_labels": {"basin": {1: "north", 2: "south"}}, "missing_ranges": {"ph": [99]}}
    pyreadstat.write_sav(frame, directory / "t.sav", **write_options)
    return {"source": "t.sav", "categories": ["basin"]}


def write_stata(directory):
    pyreadstat.write_dta(make_example_frame(), directory / "t.dta")
    return {"source": "t.dta"}


def write_sas(directory):
    pyreadstat.write_xport(make_example_frame(), directory / "t.xpt")
    return {"source": "t.xpt"}


def write_partitions(directory):
    make_example_frame().assign(year=[2020, 2021] * 20).to_parquet(directory / "parts", partition_cols=["year"])
    return {"source": "parts"}


def write_transposed_table(directory):
    genes = make_example_frame().rename(columns={"site": "gene"})
    genes.to_csv(directory / "t.csv", index=False)
    (directory / "samples.csv").write_text("id,batch\nph,b\nload,a\nflow,b\nother,c\n")
    drop_rules = [{"column": "gene", "matches": " 1"}]
    return {"source": "t.csv", "samples": "columns", "metadata": "samples.csv", "drop_rows": drop_rules}


def write_long_table(directory):
    long_frame = make_example_frame().assign(basin=["north", "south"] * 20).melt(["site", "basin"]).drop(index=7)
    long_frame = pd.concat([long_frame, long_frame[:3].assign(value=5.5)]).astype({"value": object})
    long_frame.iloc[50, -1] = "<2"
    long_frame.to_csv(directory / "t.csv", index=False)
    pivot = {"names": "variable", "values": "value", "by": ["site"], "repeats": "mean"}
    return {"source": "t.csv", "pivot": pivot, "nondetects": "half"}


SOURCE_WRITERS = [
    write_row_names,
    write_date_header,
    write_whitespace_delimited,
    write_header_rows,
    write_flags_and_sentinels,
    write_ditto_marks,
    write_merged_cells,
]
SOURCE_WRITERS += [write_spss, write_stata, write_sas, write_partitions, write_transposed_table, write_long_table]


@pytest.mark.parametrize("write_source", SOURCE_WRITERS)
def test_deep_audit_supports_source_layout(tmp_path, write_source):
    results = run_rules(tmp_path, **write_source(tmp_path))
    assert "taken from the results" not in get_deep_output(results)
    assert not run_audit(StoredResults(results, None)).unconfirmed


def write_measurements(directory, has_missing=False, has_censored=False):
    rng = np.random.default_rng(0)
    values = np.exp((rng.normal(size=(60, 2)) @ rng.normal(size=(2, 7)) + rng.normal(size=(60, 7))) / 3)
    frame = pd.DataFrame(values.round(2), columns=list("abcdefg")).astype(object)
    if has_censored:
        frame = frame.mask(values < 0.6, "<0.6").mask(values > 2.5, ">2.5")
    if has_missing:
        frame = frame.mask(rng.random(frame.shape) < 0.05)
    extra = {"soil": rng.choice(["clay", "sand", "loam"], 60), "people": rng.integers(1, 9, 60)}
    frame.assign(**extra).to_csv(directory / "t.csv", index=False)
    return {"source": "t.csv", "components": 2, "exclude": ["people"]}


WEIGHTED = {"weights": "people", "exclude": []}
METHODS = [
    ({"nondetects": "half", "transform": "log10"}, ""),
    ({"nondetects": "model", "transform": "log", "missing": "model"} | WEIGHTED, "distribution of the non-detects"),
    ({"transform": "rank", "missing": "mean"} | WEIGHTED, ""),
    ({"transform": "clr", "scaling": "center", "top": 4}, ""),
    ({"transform": "snv", "savgol": {"window": 5, "derivative": 1}}, ""),
    ({"categories": ["soil"], "missing": "mean"} | WEIGHTED, ""),
    ({"missing": "model", "scaling": "center"}, "the imputed values"),
    ({"robust": True}, "the inliers"),
]


@pytest.mark.parametrize(("settings", "expected_reuse"), METHODS)
def test_deep_audit_recomputes_method_and_reports_reused_values(tmp_path, settings, expected_reuse):
    results = run_rules(
        tmp_path, **write_measurements(tmp_path, "missing" in settings, "nondetects" in settings) | settings
    )
    assert not run_audit(StoredResults(results, None)).unconfirmed
    output = get_deep_output(results)
    assert expected_reuse in output
    assert ("taken from the results" in output) == bool(expected_reuse)
    replace_source(results, tmp_path / "t.csv", make_replacement("\n1.", "\n2."))
    with pytest.raises(BadArtifactError):
        get_deep_output(results)


def test_deep_audit_recomputes_vst(tmp_path):
    pytest.importorskip("pydeseq2")
    rng = np.random.default_rng(0)
    counts = rng.negative_binomial(5, 5 / (5 + np.outer(rng.uniform(0.5, 2, 6), np.geomspace(20, 2000, 30))))
    pd.DataFrame(counts).add_prefix("g").to_csv(tmp_path / "t.csv", index=False)
    settings = {"transform": "vst", "samples": "rows", "variables": [{"matches": "^g"}]}
    assert "two coefficients" in get_deep_output(run_rules(tmp_path, source="t.csv", **settings))


@pytest.mark.parametrize(
    ("module", "settings", "expected_message"),
    [
        (imputation, {"missing": "model"}, "another iteration changes"),
        (censored_normal, {"nondetects": "model"}, "its normal distribution"),
    ],
)
def test_deep_audit_detects_unconverged_iteration(tmp_path, monkeypatch, module, settings, expected_message):
    monkeypatch.setattr(module, "TOLERANCE", 10.0)
    monkeypatch.setattr("pcaflow.preprocessing.preprocessor.require_passed", lambda _: None)
    monkeypatch.setattr("pcaflow.preprocessing.preprocessor.Preprocessor.get_checks", lambda _: [])
    results = run_rules(
        tmp_path, **write_measurements(tmp_path, module is imputation, module is not imputation) | settings
    )
    with pytest.raises(BadArtifactError, match=expected_message):
        get_deep_output(results)


def test_deep_audit_detects_wrong_feature_selection(tmp_path, monkeypatch):
    fit_selector = TopVarianceSelector.fit
    monkeypatch.setattr(
        TopVarianceSelector, "fit", lambda *arguments: replace(fit_selector(*arguments), selected_names=["depth", "ph"])
    )
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(BadArtifactError, match="not the most variable"):
        get_deep_output(run_rules(tmp_path, source="t.csv", top=2))


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (perturb_number, "SVD gives eigenvalues that differ"),
        (make_replacement("Zürich 12,", "Bern 12,"), "its label 'site' is 'Zürich 12', but row 14"),
        (make_replacement("Zürich 12,", "Bern,1,2,3,4,north,5,6\nZürich 12,"), "the source leaves 60 rows, not 59"),
        (make_replacement(",,", ",1.5,"), "row 9 of survey.csv does have a value in 'flow'"),
    ],
)
def test_deep_audit_detects_results_from_different_source(project, results, edit, expected_message):
    source, original_bytes = project / "survey.csv", (project / "survey.csv").read_bytes()
    edit(source)
    with pytest.raises(PcaflowError, match="SHA-256 differs"):
        get_deep_output(results)
    source.write_bytes(original_bytes)
    replace_source(results, source, edit)
    with pytest.raises(BadArtifactError, match=expected_message):
        get_deep_output(results)


@pytest.mark.parametrize("dtype", [pa.decimal128(18, 0), pa.uint64()])
def test_deep_audit_detects_rounded_label(tmp_path, dtype):
    numbers = [10**17 + 1 + 37 * n for n in range(40)]
    names = pa.array(numbers if dtype == pa.uint64() else list(map(Decimal, numbers)), dtype)
    pq.write_table(
        pa.table(make_example_frame().drop(columns="site")).append_column("id", names), tmp_path / "t.parquet"
    )
    results = run_rules(tmp_path, source="t.parquet", labels=["id"])
    assert "own labels" in get_deep_output(results)
    scores = pq.read_table(results / "scores.parquet")
    pq.write_table(scores.set_column(0, "id", pa.array([int(float(n)) for n in numbers])), results / "scores.parquet")
    with pytest.raises(BadArtifactError, match="its label 'id' is 100000000000000000, but row 1"):
        get_deep_output(results)


def test_deep_audit_detects_rows_merged_by_stray_quotes(tmp_path):
    results = run_rules(tmp_path, **write_ditto_marks(tmp_path))
    make_replacement('"quoting": false', '"quoting": true')(
        results / "steps/read/all.json"
    )  # as format 1 read such files
    with pytest.raises(BadArtifactError, match=r"lines 3 to 4 of t\.tsv are whole rows"):
        get_deep_output(results)
