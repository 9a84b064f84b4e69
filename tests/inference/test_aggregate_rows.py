"""Detection of totals, subtotals and means injected into synthetic tables."""

import numpy as np
import pandas as pd
import pytest

from pcaflow.inference.detectors import aggregate_rows
from tests.inference.synthetic import SEEDS, infer_table, make_clean_frame
from tests.support import read_json, run_rules


def make_grouped_frame(seed, row_count=60, decimals=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.lognormal(6, 1, (row_count, 4)).round(decimals), columns=list("abcd"))
    groups = np.sort(np.arange(row_count) % (row_count // 12)) if row_count < 1000 else np.arange(row_count) // 20
    return frame.assign(
        zone=[f"z{group}" for group in groups], place=[f"p{row_index}" for row_index in range(row_count)]
    )


def make_total_row(frame, **labels):
    return pd.DataFrame([{"zone": "nation", "place": "whole", **frame[list("abcd")].sum(), **labels}])


def insert_totals(frame, layout):
    groups = [group for _, group in frame.groupby("zone", sort=False)]
    subtotals = [make_total_row(group, zone=group["zone"].iloc[0]) for group in groups]
    subtotals_above = [subframe for pair in zip(subtotals, groups, strict=True) for subframe in pair]
    subtotals_below = [subframe for pair in zip(groups, subtotals, strict=True) for subframe in pair]
    unkeyed_subtotals = [subtotal.assign(zone="all zones") for subtotal in subtotals]
    frames = {
        "above": subtotals_above,
        "below": subtotals_below,
        "nested above": [make_total_row(frame), *subtotals_above],
        "nested below": [*subtotals_below, make_total_row(frame)],
        "twice": [make_total_row(frame), frame, make_total_row(frame)],
        "in the middle": [frame[:25], make_total_row(frame), frame[25:]],
        "stacked": [make_total_row(frame), *unkeyed_subtotals, frame],
        "scattered members": [make_total_row(frame), *subtotals, frame.sort_values("a")],
    }[layout]
    return pd.concat(frames, ignore_index=True)


LAYOUTS = ["above", "below", "nested above", "nested below", "twice", "in the middle", "stacked", "scattered members"]


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_dropped_in_every_layout(layout, seed):
    frame = insert_totals(make_grouped_frame(seed), layout)
    result = infer_table(frame)
    np.testing.assert_array_equal(result.values, frame[frame["place"] != "whole"][list("abcd")])
    assert {label for _, _, label in result.dropped_rows} == {"whole"}
    assert len(infer_table(frame, summary_rows="keep").values) == len(frame)


def test_rounded_totals_are_dropped_despite_rate_columns_and_nonmember_row():
    unrounded = make_grouped_frame(0, decimals=9)
    frame = pd.concat(
        [insert_totals(unrounded, "scattered members"), make_grouped_frame(1)[:1].assign(zone="abroad")]
    ).round(1)
    frame = frame.assign(rate=frame["a"] / frame["b"], share=frame["c"] / frame["d"])
    assert len(infer_table(frame).values) == 61


def test_subtotal_of_single_row_group_is_dropped():
    frame = make_grouped_frame(0)
    frame.loc[24, "zone"] = "island"
    assert len(infer_table(insert_totals(frame, "nested above")).values) == 60


def test_totals_over_one_of_three_keys_are_dropped():
    keys = pd.MultiIndex.from_product([["f", "m"], list("ABCDEF"), ["then", "now"]], names=["sex", "land", "when"])
    frame = make_grouped_frame(0, 24)[list("abcd")].set_axis(keys).reset_index()
    totals = frame.groupby(["land", "when"], as_index=False)[list("abcd")].sum().assign(sex="t")
    assert len(infer_table(pd.concat([totals, frame])).values) == 24


def test_labelled_group_means_are_dropped():
    frame = make_grouped_frame(0)
    means = (
        pd.concat([group, pd.DataFrame([{"place": f"{zone} mean", **group[list("abcd")].mean().round(1)}])])
        for zone, group in frame.groupby("zone")
    )
    assert len(infer_table(pd.concat(means)).values) == 60


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_rows_rated_average_are_retained(seed):
    frame = make_clean_frame("gaussian", seed, row_count=300) + 500
    ratings = np.random.default_rng(seed).choice(["Poor", "Average", "Good"], 300)
    assert len(infer_table(frame.assign(rating=ratings)).values) == 300


def test_subtotals_beyond_first_rows_are_dropped():
    frame = make_grouped_frame(0, 8000)
    subtotals = frame.groupby("zone", sort=False, as_index=False)[list("abcd")].sum().assign(place="whole")
    subtotals.index = np.arange(400) * 20 + 19.5
    assert len(infer_table(pd.concat([frame, subtotals]).sort_index()).values) == 8000


def test_leading_total_is_dropped_above_max_element_count(monkeypatch):
    monkeypatch.setattr(aggregate_rows, "MAX_ELEMENT_COUNT", 1000)
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(12_000, 200)).round(3)).add_prefix("m")
    assert infer_table(pd.concat([frame.sum().to_frame().T, frame])).dropped_rows == [
        (1, "a total of the rows below", "")
    ]


def test_totals_in_multiple_shards_are_excluded_from_scores(tmp_path):
    insert_totals(make_grouped_frame(0, 600), "nested below").to_csv(tmp_path / "t.csv", index=False)
    results_directory = run_rules(tmp_path, "scores.parquet", source="t.csv", shard_mb=0.008)
    assert len(read_json(results_directory / "steps/table.json")["segments"]) > 2
    assert pd.read_parquet(results_directory / "scores.parquet")["place"].tolist() == [
        f"p{row_index}" for row_index in range(600)
    ]
