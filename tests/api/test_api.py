"""`fit`, `load`, `save` and `run`, compared with the workflow. All generated data are synthetic."""

import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA

import pcaflow
from pcaflow.cli import apply
from pcaflow.cli.main import build_parser
from pcaflow.settings.analysis import validate_settings
from tests.statistics.tables import assert_limits_close
from tests.support import ROOT, compute_reference_eigenvalues, make_example_frame, read_csv, read_json, run_rules

FRAME = make_example_frame()
VARIABLES = ["depth", "flow", "load", "ph"]


def test_array_fit_matches_scikit_learn():
    wine = load_wine().data
    actual, expected = pcaflow.fit(wine, 3, scaling="center"), PCA(3, svd_solver="full").fit(wine)
    assert actual.verification.passed
    np.testing.assert_allclose(actual.eigenvalues, expected.explained_variance_, rtol=1e-10)
    np.testing.assert_allclose(actual.transform(wine), expected.transform(wine), atol=1e-8)
    np.testing.assert_allclose(
        actual.inverse_transform(actual.transform(wine)), expected.inverse_transform(expected.transform(wine))
    )


def test_frame_labels_and_index_are_preserved():
    frame = FRAME.assign(id=range(40), level=14.62).set_axis(list(range(100, 140)))
    estimator = pcaflow.fit(frame, "all")
    assert (estimator.variables, estimator.labels) == (VARIABLES, ["site", "id"])
    np.testing.assert_allclose(estimator.eigenvalues, compute_reference_eigenvalues(FRAME), rtol=1e-13)
    scores = estimator.transform(frame[VARIABLES[::-1]].rename(columns=str.upper))
    pd.testing.assert_frame_equal(estimator.inverse_transform(scores), frame[[*VARIABLES, "level"]])


def test_mixed_numeric_dtypes_preserve_column_order():
    frame = (1000 * FRAME[VARIABLES]).round().astype({"depth": "Float64", "load": "int32"})
    frame.insert(2, "site", FRAME["site"])
    estimator, array_estimator = pcaflow.fit(frame, 2), pcaflow.fit(frame[VARIABLES].to_numpy(float), 2)
    assert estimator.variables == VARIABLES
    np.testing.assert_allclose(estimator.eigenvectors, array_estimator.eigenvectors, atol=1e-13)


def test_inverse_transform_inverts_log_transforms():
    frame = FRAME[VARIABLES].abs()
    estimator = pcaflow.fit(frame, "all", transform={"flow": "log", "ph": "log1p"})
    pd.testing.assert_frame_equal(estimator.inverse_transform(estimator.transform(frame)), frame)


def test_missing_values_are_dropped_or_imputed():
    values = FRAME[VARIABLES].to_numpy(copy=True)
    values[3, 1] = np.nan
    drop_estimator, impute_estimator = pcaflow.fit(values), pcaflow.fit(values, missing="mean")
    assert drop_estimator.dropped == {"missing value in x2": 1}
    assert np.flatnonzero(np.isnan(drop_estimator.transform(values)).any(axis=1)).tolist() == [3]
    assert np.isnan(drop_estimator.transform(values[3:4])).all()
    assert np.isfinite(impute_estimator.transform(values)).all()
    assert np.isnan(values).sum() == 1


def test_weights_accept_column_name_or_array():
    weights = np.arange(1.0, 41) ** 2
    column_estimator, array_estimator = (
        pcaflow.fit(FRAME.assign(w=weights), 2, weights="w"),
        pcaflow.fit(FRAME[VARIABLES].to_numpy(), 2, weights=weights),
    )
    covariance = np.cov(FRAME[VARIABLES].T, aweights=weights)
    expected = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)))[:1:-1]
    np.testing.assert_allclose([column_estimator.eigenvalues, array_estimator.eigenvalues], [expected] * 2)


def test_loaded_model_reproduces_stored_scores(completed_project):
    loaded, frame = pcaflow.load(completed_project / "results/survey"), read_csv(completed_project / "survey.csv")
    stored_scores = pd.read_parquet(completed_project / "results/survey/scores.parquet")[["PC1", "PC2"]]
    np.testing.assert_allclose(loaded.transform(frame).dropna(), stored_scores, atol=1e-13)
    np.testing.assert_allclose(
        pcaflow.fit(frame, 2, weights="people", labels=["rain"]).eigenvectors, loaded.eigenvectors, atol=1e-13
    )


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: pcaflow.fit(np.ones(5)), "rows and columns"),
        (lambda: pcaflow.fit(np.ones((1, 5))), "two rows"),
        (lambda: pcaflow.fit(np.ones((5, 3))), "constant"),
        (lambda: pcaflow.fit([["a", "b"], ["c", "d"]]), "real numbers"),
        (lambda: pcaflow.fit([[1, 2], [np.inf, 3], [0, 1]]), "row 2, column 'x1': 'inf'"),
        (lambda: pcaflow.fit(FRAME.assign(flow=["<0.5", *FRAME["flow"][1:]])), "column 'flow': '<0.5'"),
        (lambda: pcaflow.fit(FRAME, 9), "at most 4"),
        (lambda: pcaflow.fit(FRAME, scaling="centre"), "Did you mean 'center'"),
        (lambda: pcaflow.fit(FRAME, weights=[1, 2]), "40 rows"),
        (lambda: pcaflow.fit(FRAME).transform(FRAME.drop(columns=["ph", "flow"])), "'flow', 'ph'"),
        (lambda: pcaflow.fit(FRAME).transform(np.ones((2, 3))), "3 columns"),
        (lambda: pcaflow.load("nowhere"), "no manifest"),
        (lambda: pcaflow.fit(FRAME, scalng="center"), "Did you mean 'scaling'"),
        (lambda: pcaflow.fit(FRAME, weights=-np.ones(40)), "negative"),
        (lambda: pcaflow.fit(FRAME, weights=np.ones(40), robust=True), "cannot be combined with `weights`"),
        (lambda: pcaflow.fit(FRAME, align=3), "a fitted PCA or a model directory"),
        (lambda: pcaflow.fit(FRAME[:0]), "no row"),
        (lambda: pcaflow.fit(FRAME[["ph", "flow", "ph"]]), "More than one column is named 'ph'"),
        (lambda: pcaflow.fit(FRAME).transform(FRAME.assign(ph=np.inf)), "row 1, column 'ph'"),
        (lambda: pcaflow.fit(FRAME).rotated_scores(FRAME), "no rotation"),
        (lambda: pcaflow.fit(FRAME).plot("score"), "Did you mean 'scores'"),
        (lambda: pcaflow.fit(FRAME).plot("scores"), "stores no rows"),
        (lambda: pcaflow.fit(FRAME, 2).plot("circle", axes=(1, 3)), "from 1 to 2"),
        (lambda: pcaflow.PCA().transform(FRAME), "not fitted"),
        (lambda: pcaflow.run(FRAME, "results/a b"), "a name of letters"),
    ],
)
def test_invalid_input_raises_pcaflow_error(call, expected_message):
    with pytest.raises(pcaflow.PcaflowError, match=expected_message):
        call()


def test_weight_series_is_aligned_by_index():
    frame, weights = make_example_frame(), pd.Series(np.arange(1.0, 41))
    expected = pcaflow.fit(frame, weights=weights.to_numpy()).eigenvalues
    np.testing.assert_array_equal(pcaflow.fit(frame, weights=weights[::-1]).eigenvalues, expected)
    with pytest.raises(pcaflow.PcaflowError, match="index of weights"):
        pcaflow.fit(frame, weights=weights.set_axis(range(100, 140)))


def test_categorical_big_integer_and_complex_columns_are_not_variables():
    frame = make_example_frame().assign(
        group=pd.Categorical([4, 6, 8, 6] * 10),
        band=pd.cut(make_example_frame()["flow"], 3),
        account=[10**25 + index**2 for index in range(40)],
        phase=make_example_frame()["flow"] * 1j,
    )
    assert pcaflow.fit(frame).variables == ["depth", "flow", "load", "ph"]
    assert pcaflow.fit(frame).transform(frame).notna().all(axis=None)
    assert "group" in pcaflow.fit(frame, include=["Group"]).variables


def make_two_factor_frame(row_count=90, seed=0):
    """Return six positive columns with two latent factors, the category `soil` and the weights `w`."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, 2)) @ [[1, 1, 1, 0, 0, 0.5], [0, 0, 0.5, 1, 1, 1]]
    frame = pd.DataFrame(np.exp((values + 0.4 * rng.normal(size=(row_count, 6))) / 2).round(5), columns=list("abcdef"))
    return frame.assign(soil=rng.choice(["clay", "sand", "silt"], row_count), w=rng.uniform(1, 5, row_count).round(3))


def insert_missing_values(frame):
    return frame.assign(a=frame["a"].mask(frame.index % 9 == 2), d=frame["d"].mask(frame.index % 13 == 5))


def insert_nondetects(frame):
    return frame.assign(b=frame["b"].astype(str).mask(frame["b"] < 0.6, "<0.6"))


def run_apply(model_directory, source_path, output_path):
    apply.main(build_parser().parse_args(["apply", str(model_directory), str(source_path), "-o", str(output_path)]))
    return pd.read_parquet(output_path)


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (insert_missing_values(make_two_factor_frame()), {"components": "parallel", "weights": "w", "varimax": True}),
        (
            insert_missing_values(make_two_factor_frame()),
            {"components": 2, "missing": "model", "transform": {"A": "log"}, "oblimin": True},
        ),
        (
            insert_nondetects(make_two_factor_frame()),
            {"components": "cv", "nondetects": "model", "transform": "log10", "exclude": ["w"]},
        ),
        (make_two_factor_frame(), {"components": 3, "categories": ["soil"], "transform": "rank"}),
        (
            make_two_factor_frame().drop(columns="soil"),
            {"components": 2, "robust": True, "scaling": "center", "top": 5},
        ),
    ],
    ids=["weights", "missing_values", "nondetects", "categories", "robust"],
)
def test_workflow_estimator_and_apply_agree(tmp_path, frame, settings):
    frame.to_csv(tmp_path / "t.csv", index=False)
    results_directory = run_rules(tmp_path, source="t.csv", **settings)
    estimator, stored_scores = pcaflow.PCA(**settings).fit(frame), pd.read_parquet(results_directory / "scores.parquet")
    row_indices, score_columns = stored_scores["row"].to_numpy() - 2, list(estimator.get_feature_names_out())
    assert_limits_close(estimator.limits, read_json(results_directory / "model.json")["limits"], 1e-9)
    workflow_output = run_apply(results_directory, tmp_path / "t.csv", tmp_path / "theirs.parquet")
    estimator_output = run_apply(estimator.save(tmp_path / "saved"), tmp_path / "t.csv", tmp_path / "ours.parquet")
    for model in (estimator, pcaflow.load(results_directory), pcaflow.load(tmp_path / "saved")):
        np.testing.assert_allclose(model.transform(frame).iloc[row_indices], stored_scores[score_columns], atol=1e-10)
        np.testing.assert_allclose(model.loadings, estimator.loadings, atol=1e-10)
        for output, is_new in ((workflow_output, False), (estimator_output, True)):
            actual = model.diagnose(frame, new=is_new).iloc[row_indices].reset_index(drop=True)
            pd.testing.assert_frame_equal(actual, output[actual.columns], rtol=1e-9)
    np.testing.assert_allclose(estimator_output[score_columns], stored_scores[score_columns], atol=1e-10)
    if estimator.model.rotation is not None:
        np.testing.assert_allclose(
            estimator.rotated_scores(frame).iloc[row_indices], stored_scores.filter(like="RC"), atol=1e-8
        )


def test_loadings_are_correlations_with_the_scores():
    frame = make_two_factor_frame()[list("abcdef")]
    estimator = pcaflow.fit(frame, 2, scaling="center", varimax=True)
    for loadings, scores in (
        (estimator.loadings, estimator.transform(frame)),
        (estimator.rotated_loadings, estimator.rotated_scores(frame)),
    ):
        np.testing.assert_allclose(loadings, np.corrcoef(frame.T, scores.T)[:6, 6:], atol=1e-12)
    np.testing.assert_allclose(estimator.contributions.sum(), 100)
    np.testing.assert_allclose(estimator.communalities, (estimator.rotated_loadings**2).sum(axis=1))
    np.testing.assert_allclose(estimator.component_correlations, np.eye(2), atol=1e-12)


def test_align_matches_signs_to_reference_model(tmp_path):
    frame = make_two_factor_frame()[list("abcdef")]
    negated_frame = frame.assign(c=-frame["c"], f=-frame["f"])
    reference, unaligned = pcaflow.fit(negated_frame, 3), pcaflow.fit(frame, 3)
    assert (np.diag(reference.eigenvectors.T @ unaligned.eigenvectors) < 0).any()
    for align in (reference, reference.save(tmp_path / "first")):
        aligned = pcaflow.fit(frame, 3, align=align).eigenvectors
        np.testing.assert_array_equal(aligned.abs(), unaligned.eigenvectors.abs())
        cosines = (reference.eigenvectors.T @ aligned).to_numpy()
        assert cosines.flat[np.abs(cosines).argmax()] > 0


def test_save_overwrites_only_an_unmodified_saved_model(tmp_path):
    model_directory = pcaflow.fit(FRAME, 2).save(tmp_path / "model")
    assert pcaflow.load(pcaflow.fit(FRAME, 3).save(model_directory)).n_components_ == 3
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    (model_directory / "notes.txt").write_text("mine")
    for existing_path in (model_directory, model_directory / "notes.txt", run_rules(tmp_path, source="t.csv")):
        with pytest.raises(pcaflow.PcaflowError, match="something other than a saved model"):
            pcaflow.fit(FRAME, 2).save(existing_path)
    assert (model_directory / "notes.txt").read_text() == "mine"


def test_every_figure_renders_with_data_labels():
    frame = insert_missing_values(make_two_factor_frame(40)).assign(well=[f"well {index}" for index in range(40)])
    estimator = pcaflow.fit(frame, "cv", exclude="w", max_dropped=0.5)

    def render_figure_text(*arguments, **options):
        figure = estimator.plot(*arguments, **options)
        assert isinstance(figure, Figure)
        return " ".join(text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))

    for kind in ("variance", "cumulative", "cross_validation", "eigenvectors", "curves"):
        assert render_figure_text(kind).strip()
    assert f"PC1 ({estimator.proportions[0]:.1%})" in render_figure_text("circle")
    assert "clay" in render_figure_text("scores", frame, colour="soil")
    assert "sand" in render_figure_text("biplot", frame, colour="w", shape=frame["soil"][::-1])
    assert frame["well"][estimator.diagnose(frame)["T2"].idxmax()] in render_figure_text("outliers", frame)
    assert "T²" in render_figure_text("control", frame)


def test_html_summary_escapes_markup():
    names = ["<script>alert(1)</script>", "$a$ & $b$", "<img src=x>", "ph"]
    frame = FRAME.set_axis(["<b>site</b>", *names], axis=1)
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), text.append
    parser.feed(pcaflow.fit(frame, "all")._repr_mimebundle_()["text/html"])
    assert set(tags) == {"div", "p", "b", "table", "tr", "th", "td", "span"}
    assert tags.count("b") == 1
    assert all(name in "".join(text) for name in frame.columns)


def test_arguments_match_config_defaults_and_are_documented():
    arguments, defaults, documentation = (
        pcaflow.PCA().get_params(),
        validate_settings().to_json(),
        (ROOT / "docs/python.md").read_text(),
    )
    defaults |= {"n_components": "auto", "whiten": False, "missing": "auto"}  # for scikit-learn
    assert {key: [] if value == () else value for key, value in arguments.items()} == {
        key: defaults[key] for key in arguments
    }
    assert [key for key in arguments if f"`{key}`" not in documentation] == []


def test_importing_loads_no_numerical_library():
    code = "import sys, pcaflow; pcaflow.PcaflowError, pcaflow.Questions; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documentation, namespace = (ROOT / "docs/python.md").read_text(), {}
    for example in re.findall(r"^```python\n(.*?)^```", documentation, re.MULTILINE | re.DOTALL):
        exec(example, namespace)
    assert namespace["pca"].labels == ["target"]
    assert namespace["cleaned"].dropped == {"missing value in ash": 9}
    assert namespace["alarms"]["Q_beyond_limit"].mean() > 0.8  # a cultivar absent from the training data
    assert namespace["search"].best_score_ > 0.9
    assert (namespace["directory"] / "report.html").is_file()
    stored_scores = pd.read_parquet(namespace["directory"] / "scores.parquet")
    np.testing.assert_allclose(stored_scores[["PC1", "PC2", "PC3"]], namespace["scores"], atol=1e-12)


def test_run_preserves_index_and_redacts_excluded_values(tmp_path):
    frame = FRAME.set_index("site").assign(email="someone@example.org")
    weights = pd.Series(np.linspace(1, 3, 40), frame.index)
    output_directory = tmp_path / "my [results]" / "t"
    pcaflow.run(frame, output_directory, components=2, weights=weights[::-1], exclude="email", report=False)
    stored_scores = pd.read_parquet(output_directory / "scores.parquet").set_index("site")[["PC1", "PC2"]]
    pd.testing.assert_frame_equal(stored_scores, pcaflow.fit(frame, 2, weights=weights).transform(frame), atol=1e-12)
    [frame_path] = output_directory.parent.glob("_frames/t/*.parquet")
    assert pd.read_parquet(frame_path)["email"].isna().all()
