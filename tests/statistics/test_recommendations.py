"""A recommendation must remove the problem that it names."""

import numpy as np

from tests.statistics.tables import make_frame, make_low_rank_matrix, run_workflow
from tests.support import read_json

DIAGNOSIS = "steps/diagnosis.json"


def run_diagnosis(directory, values, **settings):
    return read_json(
        run_workflow(directory, make_frame(values), DIAGNOSIS, components=2, gap_codes="keep", **settings) / DIAGNOSIS
    )


def test_log_is_not_recommended_if_the_rows_still_dominate_its_result(tmp_path):
    values = np.exp(make_low_rank_matrix(200, 6, 2))
    values[:3, :2] = 1e40 * np.arange(1, 7).reshape(3, 2)
    (entry,) = run_diagnosis(tmp_path, values)["advice"]
    assert entry["setting"] == "transform: rank"
    assert "c0" in entry["text"] or "c1" in entry["text"]
    assert run_diagnosis(tmp_path, values, transform="log", name="log")["fragile"]
    assert not run_diagnosis(tmp_path, values, transform="rank", name="rank")["fragile"]


def test_sparse_columns_get_no_setting_but_are_named(tmp_path):
    values = np.column_stack([np.zeros((200, 3)), np.random.default_rng(0).lognormal(size=(200, 3))])
    values[:3, :3] = np.arange(1, 10).reshape(3, 3)
    (entry,) = run_diagnosis(tmp_path, values, include=["c0", "c1", "c2"])["advice"]
    assert entry["setting"] == ""
    assert "mostly through c1" in entry["text"]


def test_identical_rows_are_counted(tmp_path):
    values = np.random.default_rng(0).uniform(size=(200, 5))
    values[::4] = 0
    (entry,) = run_diagnosis(tmp_path, values, transform="log1p")["advice"]
    assert entry["text"].startswith("50 of 200 rows (25%) are identical, with zero in every analysed column.")
