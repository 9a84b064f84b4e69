"""Default analysis names and resource requests."""

import pytest

from pcaflow.planning.resources import estimate_job_resources
from pcaflow.planning.shards import make_plan
from pcaflow.planning.sources import get_default_name, resolve_source
from pcaflow.settings.analysis import validate_settings


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a/My Survey (2).XLSX", "My_Survey_2"),
        ("x.tsv.gz", "x"),
        ("lake/*.parquet", "lake"),
        ("lake/day-*.csv", "day"),
        ("http://h/t.csv?k=1", "t"),
    ],
)
def test_default_name_is_derived_from_source(source, expected):
    assert get_default_name(source) == expected


def test_resource_requests_scale_with_file_size_and_attempt(tmp_path):
    def make_plan_for_size(name, size_mb):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size_mb * 2**20)
        settings = validate_settings(source=name)
        return make_plan("a", settings, resolve_source(settings, tmp_path, tmp_path / "results"), tmp_path)

    small_request, large_request = (
        estimate_job_resources(make_plan_for_size("t.xlsx", size_mb), ["all"], True, 1) for size_mb in (1, 300)
    )
    assert large_request.mem_mb > 10 * small_request.mem_mb
    assert large_request.runtime > small_request.runtime
    sharded_plan = make_plan_for_size("t.parquet", 400_000)
    first_attempt, second_attempt = (
        estimate_job_resources(sharded_plan, ["all-000"], True, attempt) for attempt in (1, 2)
    )
    assert (len(sharded_plan.shards), first_attempt.threads, small_request.threads) == (256, 4, 1)
    assert (second_attempt.mem_mb, second_attempt.runtime) == (2 * first_attempt.mem_mb, 2 * first_attempt.runtime)
    assert first_attempt.mem_mb <= 2000
