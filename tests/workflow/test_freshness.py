"""After any change, only the dependent jobs rerun and the results equal those of a clean run."""

import os
import shutil
import time

import numpy as np
import pytest

from tests.server import MockServer, make_ok_response
from tests.support import (
    ROOT,
    JobTracker,
    compute_reference_eigenvalues,
    hash_result_files,
    make_example_frame,
    read_eigenvalues,
    run_cli,
    run_pcaflow,
    run_snakemake,
    write_config,
)

RULES_BEFORE_EIGEN = {"read", "scan", "clean", "prepare", "scale", "gram"}
FIT_RULES = RULES_BEFORE_EIGEN | {"eigen", "verify", "model", "project", "check_scores", "manifest"}


class WorkflowProject:
    """A table, a config and a copy of the source code, run through `entry_point` ("pcaflow" or "snakemake")."""

    def __init__(self, directory, entry_point, code_directory=None):
        self.directory, self.entry_point = directory, entry_point
        self.code_directory = code_directory or directory / "code"
        self.output_directory, self.env = directory / "results/t", {"PYTHONPATH": str(self.code_directory / "src")}
        for name in () if code_directory else ("src", "scripts", "workflow", "envs", "profiles"):
            shutil.copytree(ROOT / name, self.code_directory / name)
        if not code_directory:
            shutil.copy(ROOT / "Snakefile", self.code_directory)
        self.is_edited = False
        self.write_settings()
        self.write_source(make_example_frame())
        self.job_tracker = JobTracker(self.output_directory)

    def write_settings(self, **settings):
        write_config(self.directory, t={"source": "t.csv", "resamples": 20, "permutations": 20, **settings})

    def write_source(self, frame):
        frame.to_csv(self.directory / "t.csv", index=False, float_format="%+.6e")

    def replace_source(self, frame):
        """Overwrite the source with `frame`, keeping the file size and setting an older mtime."""
        size = (self.directory / "t.csv").stat().st_size
        self.write_source(frame)
        os.utime(self.directory / "t.csv", (1e9, 1e9))
        assert (self.directory / "t.csv").stat().st_size == size

    def edit_module(self, module, old_text, new_text):
        path = self.code_directory / (module if module.startswith("scripts/") else f"src/pcaflow/{module}")
        assert old_text in path.read_text()
        self.is_edited = True
        path.write_text(path.read_text().replace(old_text, new_text))

    def run_workflow(self, *options, report=False, expect_success=True):
        if self.entry_point == "pcaflow":
            arguments = ["run", "config.yaml", *["--no-report"] * (not report), "--", *options]
            self.output = run_pcaflow(self.directory, *arguments, env=self.env, expect_success=expect_success)
        else:
            arguments = [*options, "--configfile", "config.yaml", "--config", f"report={report}"]
            self.output = run_snakemake(
                self.directory, *arguments, root=self.code_directory, env=self.env, expect_success=expect_success
            )
        return self.job_tracker.poll_rules()

    def assert_matches_clean_run(self, report=False):
        shutil.rmtree(self.directory / "clean", ignore_errors=True)
        arguments = ["run", "config.yaml", "--out", "clean", *["--no-report"] * (not report)]
        runner = run_pcaflow if self.is_edited else run_cli  # this process has imported the unedited code
        runner(self.directory, *arguments, env=self.env)
        assert hash_result_files(self.output_directory) == hash_result_files(self.directory / "clean/t")


@pytest.fixture
def snakemake_project(tmp_path):
    """Both entry points share the freshness checks. `project` covers `pcaflow run`."""
    return WorkflowProject(tmp_path, "snakemake")


@pytest.fixture
def project(tmp_path):
    return WorkflowProject(tmp_path, "pcaflow")


def test_source_and_setting_changes_rerun_only_dependent_rules(snakemake_project):
    # The source exceeds the maximum file size for which Snakemake compares checksums.
    snakemake_project.write_source(make_example_frame(20_000))
    assert snakemake_project.run_workflow() == FIT_RULES
    artifacts = [path for path in snakemake_project.output_directory.rglob("*.*") if path.suffix != ".log"]
    for paths in ([snakemake_project.directory / "t.csv"], artifacts):
        time.sleep(0.02)  # exceeds the timestamp resolution of the file system
        for path in paths:
            path.touch()
        assert snakemake_project.run_workflow() == set()
    snakemake_project.replace_source(make_example_frame(20_000, seed=1))
    assert snakemake_project.run_workflow() == FIT_RULES
    snakemake_project.write_settings(components=3)
    assert snakemake_project.run_workflow() == FIT_RULES - RULES_BEFORE_EIGEN
    snakemake_project.assert_matches_clean_run()


def test_corrupt_and_missing_artifacts_are_rebuilt(snakemake_project):
    snakemake_project.run_workflow()
    expected_hashes = hash_result_files(snakemake_project.output_directory)
    gram_path = snakemake_project.output_directory / "steps/gram.npy"
    original_stat = gram_path.stat()
    np.save(gram_path, 2 * np.load(gram_path))
    os.utime(gram_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert snakemake_project.run_workflow() == FIT_RULES - RULES_BEFORE_EIGEN | {"gram"}
    assert "gram.npy was altered; rebuilding" in snakemake_project.output
    (snakemake_project.output_directory / "steps/raw_moments.npy").unlink()
    (snakemake_project.output_directory / "scores.parquet").write_bytes(b"PAR1")
    assert snakemake_project.run_workflow() == FIT_RULES - {"read", "scan"}
    assert "moments.npy is missing" in snakemake_project.output
    assert hash_result_files(snakemake_project.output_directory) == expected_hashes
    assert snakemake_project.run_workflow() == set()


def test_stale_file_target_is_rebuilt(project):
    project.run_workflow()
    project.replace_source(make_example_frame(seed=1))
    project.run_workflow("results/t/variance.csv")
    np.testing.assert_allclose(
        read_eigenvalues(project.output_directory), compute_reference_eigenvalues(make_example_frame(seed=1)), rtol=1e-5
    )
    assert not (project.output_directory / "scores.parquet").exists()
    expected_text = (project.output_directory / "variance.csv").read_text()
    (project.output_directory / "variance.csv").write_text("edited")
    project.run_workflow("results/t/variance.csv")
    assert (project.output_directory / "variance.csv").read_text() == expected_text


def mock_library_upgrade(project, library):
    metadata = project.code_directory / f"src/{library}-99.0.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Metadata-Version: 2.1\nName: {library}\nVersion: 99.0\n")


def test_code_and_library_changes_rerun_dependent_fit_rules(snakemake_project):
    snakemake_project.run_workflow()
    snakemake_project.edit_module("numerics/power_iteration.py", "MAX_SQUARINGS = 64", "MAX_SQUARINGS = 65")
    # `prepare` reruns because model-based imputation uses the solver.
    assert snakemake_project.run_workflow() == FIT_RULES - {"read", "scan", "clean"}
    mock_library_upgrade(snakemake_project, "scipy")
    assert snakemake_project.run_workflow() == FIT_RULES - {"read", "scan", "clean"}
    snakemake_project.edit_module("scripts/eigen.py", "found %d pairs", "got %d pairs")
    assert snakemake_project.run_workflow() == FIT_RULES - RULES_BEFORE_EIGEN


def test_code_and_library_changes_rerun_dependent_report_rules(project):
    project.run_workflow(report=True)
    original_hashes = hash_result_files(project.output_directory)
    project.write_settings(scaling="center")
    assert project.run_workflow("--dry-run", report=True) == set()
    assert "rule scale" in project.output
    assert hash_result_files(project.output_directory) == original_hashes
    project.write_settings()  # the dry run must not have invalidated any job
    project.edit_module("figures/variance.py", "Scree plot", "Scree")
    assert project.run_workflow(report=True) == {"plot_components", "write_report", "manifest"}
    mock_library_upgrade(project, "jinja2")
    assert project.run_workflow(report=True) == {"write_report", "manifest"}
    project.assert_matches_clean_run(report=True)
    assert project.run_workflow() == set()


def test_stale_results_are_rebuilt_without_snakemake_metadata(project):
    project.run_workflow()
    shutil.rmtree(project.directory / ".snakemake")
    project.replace_source(make_example_frame(seed=1))
    assert project.run_workflow() == FIT_RULES
    shutil.rmtree(project.directory / "results/.pcaflow")
    assert project.run_workflow() == FIT_RULES
    project.assert_matches_clean_run()


@pytest.mark.parametrize(
    ("module", "old_text", "new_text", "expected_message", "absent_file"),
    [
        (
            "scripts/eigen.py",
            ')\n    job.save_output("vectors"',
            '[::-1])\n    job.save_output("vectors"',
            "Verification failed",
            "model.json",
        ),
        (
            "pipeline/scored_rows.py",
            "self._scores = self.",
            "self._scores = 1.001 * self.",
            "score_variances",
            "report.html",
        ),
        (
            "numerics/reconstruction.py",
            "pca.components_.T",
            "pca.components_[::-1].T",
            "scikit-learn",
            "report.html",
        ),
    ],
)
def test_verification_failure_aborts_run(project, module, old_text, new_text, expected_message, absent_file):
    project.edit_module(module, old_text, new_text)
    project.run_workflow(report=True, expect_success=False)
    assert expected_message in project.output
    assert not (project.output_directory / absent_file).exists()


def test_failed_run_removes_stale_report(project):
    project.run_workflow(report=True)
    (project.directory / "t.csv").write_text("a,b\n1.5,2\n#REF!,3\n2,7\n")
    project.run_workflow(report=True, expect_success=False)
    assert [path.name for path in project.output_directory.glob("*.*")] == []
    assert not (project.directory / "results/index.html").exists()


class TestSharedCache:
    """Cases in which Snakemake's default cache key would return an incorrect result to a second project."""

    @pytest.fixture
    def projects(self, tmp_path):
        (tmp_path / "cache").mkdir()
        first = WorkflowProject(tmp_path / "first", "pcaflow")
        second = WorkflowProject(tmp_path / "second", "pcaflow", first.code_directory)
        for project in (first, second):
            project.env["SNAKEMAKE_OUTPUT_CACHE"] = str(tmp_path / "cache")
        return first, second

    def test_cache_entry_is_reused_until_script_changes(self, projects):
        first, second = projects
        first.run_workflow("--cache")
        assert second.run_workflow("--cache") == FIT_RULES - {"read", "scan", "gram", "eigen"}
        assert hash_result_files(second.output_directory) == hash_result_files(first.output_directory)
        run_cli(second.directory, "audit", second.output_directory, env=second.env)
        second.edit_module("scripts/eigen.py", "Convergence(pairs.method", 'Convergence("edited"')
        assert "eigen" in second.run_workflow("--cache")
        assert "edited" in (second.output_directory / "steps/convergence.json").read_text()
        assert "edited" not in (first.output_directory / "steps/convergence.json").read_text()

    def test_cache_key_includes_wildcards(self, projects):
        first, _ = projects
        first.write_source(make_example_frame(600))
        first.write_settings(shard_mb=0.02)
        first.run_workflow("--cache", "--cores", "1")
        assert len(list((first.output_directory / "steps/scan").glob("*.json"))) > 1
        first.assert_matches_clean_run()

    def test_cache_key_distinguishes_swapped_inputs(self, projects):
        for project, seeds in zip(projects, [(1, 2), (2, 1)], strict=True):
            for name, seed in zip("ab", seeds, strict=True):
                make_example_frame(seed=seed).to_csv(project.directory / f"part-{name}.csv", index=False)
            project.write_settings(source="part-*.csv")
            project.run_workflow("--cache")
        projects[1].assert_matches_clean_run()

    def test_cache_key_includes_rule_name(self, projects):
        """Without the step name in their params, `read` and `scan` would share a cache key, as two `run:` bodies do."""
        first, _ = projects
        make_example_frame().to_parquet(first.directory / "t.parquet")
        shutil.copy(first.directory / "t.parquet", first.directory / "t.dat")
        first.write_settings(source="t.parquet")
        first.run_workflow("--cache")
        first.write_settings(source="t.dat", format="csv")
        assert first.run_workflow("--cache", expect_success=False) == {"read"}

    def test_cache_key_includes_downloaded_content(self, projects):
        frames = make_example_frame(seed=1), make_example_frame(seed=2)
        with MockServer(data=[make_ok_response(frame.to_csv(index=False).encode()) for frame in frames]) as server:
            for project, frame in zip(projects, frames, strict=True):
                project.write_settings(source=server.get_url("data/t.csv"))
                project.run_workflow("--cache")
                np.testing.assert_allclose(
                    read_eigenvalues(project.output_directory), compute_reference_eigenvalues(frame), rtol=1e-13
                )

    def test_corrupt_cache_entry_is_detected_and_rebuilt(self, projects):
        first, second = projects
        first.run_workflow("--cache")
        expected_hashes = hash_result_files(first.output_directory)
        np.save(first.output_directory / "steps/gram.npy", np.eye(4))  # writes to the cache entry through the symlink
        second.run_workflow("--cache", expect_success=False)
        assert "gram.npy does not have the checksum that gram recorded" in second.output
        assert not (second.output_directory / "model.json").exists()
        for project in reversed(projects):
            project.run_workflow("--cache")
            assert hash_result_files(project.output_directory) == expected_hashes
