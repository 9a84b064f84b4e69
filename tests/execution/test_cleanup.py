"""A rerun backs up the last verified model and the user's files."""

import pytest

from pcaflow.errors import PcaflowError
from tests.support import make_example_frame, run_rules


def test_repeated_failure_preserves_model_backup(tmp_path):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    expected = (run_rules(tmp_path, source="t.csv") / "model.json").read_bytes()
    for component_count in (9, 8):
        with pytest.raises(PcaflowError, match="at most 4"):
            run_rules(tmp_path, source="t.csv", components=component_count)
        assert (tmp_path / "results/_outdated/t/model.json").read_bytes() == expected


def test_user_files_in_the_analysis_directory_are_kept_or_backed_up(tmp_path):
    make_example_frame().assign(basin=["north", "south"] * 20).to_csv(tmp_path / "t.csv", index=False)
    settings = {"source": "t.csv", "resamples": 0, "permutations": 20, "report": True}
    results = run_rules(tmp_path, **settings | {"report": False})
    for name in ("groups.csv", "varimax.csv", "loadings.csv", "variance.csv"):
        (results / name).write_text(f"the user's {name}")
    run_rules(tmp_path, components=2, exclude=["basin"], **settings)
    assert [(results / name).read_text() for name in ("groups.csv", "varimax.csv")] == [
        "the user's groups.csv",
        "the user's varimax.csv",
    ]
    assert "groups.csv" not in (results / "report.html").read_text()
    run_rules(tmp_path, components=2, supplementary=["basin"], varimax=True, **settings)
    assert (results / "groups.csv").read_text().startswith("variable,category")
    backups = {path.name: path.read_text() for path in (tmp_path / "results/_backups/t").iterdir()}
    assert backups == {
        f"1-{name}": f"the user's {name}" for name in ("groups.csv", "varimax.csv", "loadings.csv", "variance.csv")
    }
