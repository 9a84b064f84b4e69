"""A row is dropped on proof or if its label and values agree, is asked about on structure, and is otherwise data."""

import itertools

import numpy as np
import pandas as pd
import pytest

from pcaflow.errors import PcaflowError
from tests.inference.synthetic import SEEDS, infer_table, infer_with_default_answers, requires_scan


def make_named_frame(values):
    frame = pd.DataFrame(values, dtype=float).add_prefix("m")
    return frame.set_axis([f"unit {index}" for index in range(len(frame))])


def make_count_frame(seed, row_count=30, column_count=4):
    return make_named_frame(np.random.default_rng(seed).lognormal(6, 0.7, (row_count, column_count)).round())


def make_population_frame(seed, row_count):
    rng = np.random.default_rng(seed)
    return make_named_frame((rng.lognormal(15, 1, (row_count, 1)) * rng.lognormal(0, 0.05, (row_count, 5))).round())


def add_rows(frame, rows, at_start=False):
    new_rows = pd.DataFrame(rows).T
    return pd.concat([new_rows, frame] if at_start else [frame, new_rows])


def get_dropped_labels(frame, may_ask=False, **settings):
    infer = infer_with_default_answers if may_ask else infer_table
    return {label for *_, label in infer(frame.reset_index(names="name"), **settings).dropped_rows}


@pytest.mark.parametrize("name", ["N. Ireland", "Max", "SD", "Average Joe", "Total Energies"])
@pytest.mark.parametrize("at_start", [True, False])
@pytest.mark.parametrize("scale", [0.05, 1])
def test_data_row_beside_a_total_is_retained(name, at_start, scale):
    frame = make_count_frame(0)
    frame = add_rows(frame, {name: (frame.iloc[3] * scale + 7).round()}, at_start)
    assert get_dropped_labels(add_rows(frame, {"Total": frame.sum()}, at_start)) == {"Total"}


def test_trailing_statistics_are_dropped_in_any_language():
    frame = make_count_frame(1)
    rows = {"Σύνολο": frame.sum(), "平均": frame.mean().round(2), "Écart": frame.std().round(1), "Maks": frame.max()}
    assert get_dropped_labels(add_rows(frame, rows)) == set(rows)


@pytest.mark.parametrize(("label", "count_column_count"), [("Total", 1), ("Total", 3), ("Yhteensä", 4)])
def test_total_among_rates_is_dropped(label, count_column_count):
    counts = make_count_frame(2, 12, count_column_count)
    rates = make_named_frame(np.random.default_rng(0).normal(22, 4, (12, 60)).round(1)).add_prefix("rate ")
    frame = pd.concat([rates.iloc[:, :7], counts, rates.iloc[:, 7:]], axis=1)
    total = pd.concat([counts.sum(), rates.mean().round(1)])
    assert get_dropped_labels(add_rows(frame, {label: total})[list(frame)]) == {label}


@pytest.mark.parametrize("noise", [0, 0.0005, 0.003])
@pytest.mark.parametrize("level_count", [2, 3, 4])
def test_mixture_spectra_are_retained(noise, level_count):
    components = np.exp(-(((np.arange(50) - np.array([[8], [22], [37]])) / 9) ** 2))
    amounts = np.array(list(itertools.product(range(level_count), repeat=3))[1:]) * 0.4
    values = amounts @ components + np.random.default_rng(0).normal(0, noise, (len(amounts), 50))
    assert not get_dropped_labels(make_named_frame(values.round(4)))


def test_isolated_sum_of_two_rows_is_retained_by_default_answer():
    frame = make_count_frame(3, 12, 8)
    frame.iloc[6] = frame.iloc[4] + frame.iloc[5]
    result = infer_with_default_answers(frame.reset_index(names="name"))
    assert (result.settings, len(result.values)) == ({"summary_rows": "verified"}, 12)
    assert get_dropped_labels(frame, **result.questions[0].alternatives[0]) == {"unit 6"}


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize(("row_count", "has_total"), [(18, True), (18, False), (120, True)])
def test_overlapping_aggregates_are_dropped_by_default_answer(seed, row_count, has_total):
    frame, rng = make_population_frame(seed, row_count), np.random.default_rng(seed)
    rows = {"Welt": frame.sum()} if has_total else {}
    for name, group_count in (("Zone", 3), ("Stufe", 2)):
        groups = frame.groupby(rng.permutation(row_count) % group_count).sum()
        rows |= {f"{name} ({index})": row for index, row in groups.iterrows()}
    table = add_rows(frame, rows).sample(frac=1, random_state=seed)
    assert get_dropped_labels(table, may_ask=True) == set(rows)
    assert not get_dropped_labels(table, summary_rows="keep")


def test_many_partitions_of_a_total_are_dropped_by_default_answer():
    frame, rng = make_population_frame(0, 217), np.random.default_rng(0)
    rows = {"Mundo": frame.sum()}
    for partition_index, group_count in enumerate((7, 4, 2, 5, 3, 9, 6, 2, 8)):
        groups = frame.groupby(rng.integers(group_count, size=217)).sum()
        rows |= {f"{partition_index}/{index}": row for index, row in groups.iterrows()}
    assert get_dropped_labels(add_rows(frame, rows).sample(frac=1, random_state=0), may_ask=True) == set(rows)


def test_unions_that_differ_by_single_members_are_dropped_by_default_answer():
    frame = make_population_frame(0, 60)
    rows = {f"U{count}": frame[:count].sum() for count in (30, 31, 44, 45)}
    assert get_dropped_labels(add_rows(frame, rows).sample(frac=1, random_state=0), may_ask=True) == set(rows)


@pytest.mark.parametrize("label", ["Koko maa", "Total"])
def test_total_that_covers_unlisted_rows_raises_a_question(label):
    frame = make_count_frame(4, 40, 6)
    table = add_rows(frame[:34], {label: frame.sum()})
    assert get_dropped_labels(table, may_ask=True) == {label}
    assert not get_dropped_labels(table, summary_rows="verified")


def test_weighted_mean_labelled_as_total_raises_a_question():
    frame = make_count_frame(5)
    weighted_means = pd.Series(np.average(frame, axis=0, weights=np.arange(30) + 9).round(), frame.columns)
    assert get_dropped_labels(add_rows(frame, {"Total": weighted_means}), may_ask=True) == {"Total"}


@pytest.mark.parametrize("matrix_type", ["correlation", "covariance", "distance"])
def test_symmetric_matrix_is_refused_unless_its_rows_are_samples(matrix_type):
    frame = make_count_frame(0, column_count=6)
    matrix = {"correlation": frame.corr(), "covariance": frame.cov(), "distance": 1 - frame.corr()}[matrix_type]
    assert requires_scan(matrix)
    with pytest.raises(PcaflowError, match=f"is a {matrix_type} .*`samples: rows`"):
        infer_table(matrix.reset_index())
    assert infer_table(matrix.reset_index(), samples="rows").values.shape == (6, 6)


def test_triangular_correlation_matrix_is_refused():
    matrix = make_count_frame(0, column_count=6).corr().where(np.tri(6, dtype=bool))
    with pytest.raises(PcaflowError, match="is a correlation matrix"):
        infer_table(matrix.reset_index())


def test_unions_that_differ_by_one_row_raise_a_question():
    frame = make_count_frame(0, 45, 5)
    frame = add_rows(frame, {"UE27": frame[:27].sum(), "UE28": frame[:28].sum(), "zone euro": frame[:19].sum()})
    assert get_dropped_labels(frame.sample(frac=1, random_state=0), may_ask=True) == {"UE27", "UE28", "zone euro"}
