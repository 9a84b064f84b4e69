from argparse import Namespace

import numpy as np
import pytest

from pcaflow.cli.diff import main
from tests.audit.tampering import make_replacement
from tests.support import ROOT, make_example_frame, run_rules


@pytest.fixture
def diff(capsys):
    def run_diff(first, second):
        main(Namespace(first=first, second=second))
        return " ".join(capsys.readouterr().out.split())

    return run_diff


def test_diff_reports_angles_and_changed_inputs(tmp_path, diff):
    """A 30° rotation out of a tied subspace is reported; a rotation within it is not."""
    basis = np.linalg.qr(np.column_stack([np.ones(50), make_example_frame(50).iloc[:, 1:]]))[0][:, 1:]
    points, (cos, sin) = 7 * basis * [3, 2, 2, 1], (np.cos(np.radians(30)), np.sin(np.radians(30)))
    rotated = points @ [[cos, 0, 0, -sin], [0, 0.6, -0.8, 0], [0, 0.8, 0.6, 0], [sin, 0, 0, cos]]
    for name, values in {"a": points, "b": -rotated, "c": points[:40]}.items():
        np.savetxt(tmp_path / f"{name}.csv", values, delimiter=",", header="w,x,y,z", comments="")
    a, b = (run_rules(tmp_path, name=name, source=f"{name}.csv", scaling="center", components=2) for name in "ab")
    c = run_rules(tmp_path, name="c", source="c.csv", exclude=["z"])
    output = diff(a, b)
    assert output.endswith("variance shares unchanged angles between axes PC1: 30°")
    assert "SHA-256" in output
    make_replacement(f'"numpy": "{np.__version__}"', '"numpy": "1.0"')(c / "manifest.json")
    output = diff(a, c)
    expected = (
        "scaling: center → standardize",
        "50 → 40",
        "removed z",
        "PC1: 50.00% →",
        f"numpy: {np.__version__} → 1.0",
    )
    assert [fragment for fragment in expected if fragment not in output] == []


def test_diff_compares_preprocessor_and_solver(tmp_path, diff):
    frame = make_example_frame()
    frame.loc[3, "flow"] = None
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame[:30].to_csv(tmp_path / "b.csv", index=False)
    a = run_rules(tmp_path, name="a", source="a.csv", missing="mean", transform={"load": "log"})
    b = run_rules(tmp_path, name="b", source="b.csv", missing="mean")
    assert "recipe removed logarithms mean has different fitted parameters" in diff(a, b)
    assert "added logarithms. log was taken" in diff(b, a)
    assert "recipe unchanged solver unchanged" in diff(a, a)
    np.savetxt(tmp_path / "c.csv", np.random.default_rng(0).normal(size=(120, 110)), delimiter=",")
    assert "→ LAPACK" in diff(a, run_rules(tmp_path, name="c", source="c.csv", header=0, components=110))


def test_diff_ignores_default_settings_added_since_format_1(tmp_path, diff):
    stored = ROOT / "tests/stored/format-1"
    (tmp_path / "survey.csv").write_bytes((stored / "survey.csv").read_bytes())
    output = diff(stored / "results/survey", run_rules(tmp_path, source="survey.csv", components=2, synthetic=True))
    assert output.startswith("What changed input unchanged settings unchanged versions format: 1 → 3")
    assert "→" not in output.partition("What it did")[2]
