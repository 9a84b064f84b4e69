"""Install pcaflow with pip, delete the checkout, and run it from another directory."""

import json
import re
import shutil
import sys
import sysconfig
import tomllib

import numpy as np
import pytest
import yaml

from tests.audit.test_rebuild import list_readme_commands
from tests.support import (
    ROOT,
    compute_reference_eigenvalues,
    hash_result_files,
    make_example_frame,
    read_csv,
    read_eigenvalues,
    run_subprocess,
)

PACKAGED_PATHS = (
    "src",
    "scripts",
    "workflow",
    "envs",
    "profiles",
    "resources",
    "config.yaml",
    "pyproject.toml",
    "README.md",
    "LICENSE",
)


def install_package(directory, install_method):
    """Install pcaflow in a new venv by `install_method` ("wheel" or "git"), and return its site-packages path."""
    checkout, environment = directory / "checkout", directory / "my {env} é"
    checkout.mkdir(parents=True)
    for name in PACKAGED_PATHS:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, checkout)
    run_subprocess([sys.executable, "-m", "venv", "--without-pip", environment], directory)
    # Reuse this environment's dependencies and pip. Nested .pth files are ignored, so the editable install is too.
    [site_packages] = environment.glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip, offline_options = (
        [environment / "bin/python", "-m", "pip"],
        ["--no-deps", "--no-index", "--no-build-isolation"],
    )
    if install_method == "wheel":
        run_subprocess([*pip, "wheel", *offline_options, "--wheel-dir", directory, checkout], directory)
        [source] = directory.glob("*.whl")
    else:
        identity_options = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init"], ["add", "."], [*identity_options, "commit", "--no-gpg-sign", "-m", "Test"]):
            run_subprocess(["git", *command], checkout)
        source = f"git+{checkout.as_uri()}"
    run_subprocess([*pip, "install", *offline_options, "--ignore-installed", source], directory)
    shutil.rmtree(checkout)
    return site_packages


def test_wheel_and_git_installs_are_identical_and_run(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    site_packages, git_site_packages = (
        install_package(tmp_path / install_method, install_method) for install_method in ("wheel", "git")
    )
    wheel_hashes, git_hashes = (
        {path: sha256 for path, sha256 in hash_result_files(directory / "pcaflow").items() if "__pycache__" not in path}
        for directory in (site_packages, git_site_packages)
    )
    assert wheel_hashes == git_hashes
    assert "pcaflow" in run_subprocess([git_site_packages.parents[2] / "bin/pcaflow", "--version"], tmp_path)

    environment, working_directory = site_packages.parents[2], tmp_path / "work"
    working_directory.mkdir()
    assert str(site_packages) in run_subprocess(
        [environment / "bin/python", "-c", "import pcaflow.bundle as b; print(b.ROOT)"], working_directory
    )
    make_example_frame().to_csv(working_directory / "survey.csv", index=False)
    run_subprocess([environment / "bin/pcaflow", "run"], working_directory)
    run_subprocess([environment / "bin/pcaflow", "run", "survey.csv", "--", "archive"], working_directory)
    assert read_csv(working_directory / "results/boston/comparison.csv")["mse_ours"][1] == pytest.approx(
        1190.762457, abs=5e-7
    )
    np.testing.assert_allclose(
        read_eigenvalues(working_directory / "results/survey"),
        compute_reference_eigenvalues(make_example_frame()),
        rtol=1e-13,
    )
    assert (working_directory / "results/index.html").read_text().count("/report.html") == 4

    # The commands in the archive's README must work in another installation and another directory.
    reviewer_directory = tmp_path / "reviewer"
    reviewer_directory.mkdir()
    for path in ("survey.csv", "results/survey/ro-crate.zip"):
        shutil.copy(working_directory / path, reviewer_directory)
    shutil.rmtree(working_directory)
    audit_output, rebuild_output = (
        run_subprocess([git_site_packages.parents[2] / "bin/pcaflow", *arguments], reviewer_directory)
        for arguments in list_readme_commands(reviewer_directory / "ro-crate.zip")[-2:]
    )
    assert audit_output.startswith("Audit passed")
    assert "The rebuilt results are identical" in rebuild_output


PRINT_SNAKEMAKE_SETTINGS = """
import json, sys
from snakemake.cli import parse_args
from pcaflow.bundle import SNAKEFILE
_, arguments = parse_args(["--snakefile", str(SNAKEFILE), *sys.argv[1:]])
names = ("executor", "nolock", "rerun_incomplete", "scheduler", "retries")
print(json.dumps({name: getattr(arguments, name) for name in names} | {"has_cores": bool(arguments.cores)}))
"""


def test_the_default_profile_applies_from_a_wheel_with_and_without_slurm(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)
    site_packages = install_package(tmp_path / "wheel", "wheel")
    # docs/clusters.md tells users to copy the profile, so it must not depend on its location.
    slurm_profile = shutil.copytree(site_packages / "pcaflow/_bundle/profiles/slurm", tmp_path / "site_profile")

    def parse_settings(*arguments):
        command = [site_packages.parents[2] / "bin/python", "-c", PRINT_SNAKEMAKE_SETTINGS, *arguments]
        return json.loads(run_subprocess(command, tmp_path).splitlines()[-1])

    expected = {"nolock": True, "rerun_incomplete": True, "scheduler": "greedy", "has_cores": True}
    assert parse_settings().items() >= expected.items()
    assert parse_settings("--profile", slurm_profile) == expected | {"executor": "slurm", "retries": 2}


@pytest.fixture
def make_directory(tmp_path, monkeypatch):
    """A directory with the Makefile and its prerequisites, isolated from the variables of a parent make."""
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    for variable in ("PYTHON", "MAKEFLAGS"):
        monkeypatch.delenv(variable, raising=False)
    for name in ("Makefile", "pyproject.toml", "envs", ".python-version"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


@pytest.mark.parametrize("minor_version", [13, 16])
def test_unsupported_python_version_is_rejected(make_directory, minor_version):
    (make_directory / "sitecustomize.py").write_text(f"import sys; sys.version_info = (3, {minor_version}, 0)")
    output = run_subprocess(["make", f"PYTHON=PYTHONPATH=. {sys.executable}"], make_directory, expect_success=False)
    assert "need Python 3.14 or 3.15" in output
    assert f"is 3.{minor_version}." in output
    assert not (make_directory / ".venv").exists()


@pytest.mark.parametrize(("exit_status", "expected"), [(0, "python3.14"), (127, "python3"), (None, "python3")])
def test_make_prefers_the_python_version_file(make_directory, exit_status, expected):
    """exit_status is that of python3.14: 127 for a pyenv shim without the interpreter, None if it is not on PATH."""
    bin_directory = make_directory / "bin"
    bin_directory.mkdir()
    for program in ("make", "cat"):
        (bin_directory / program).symlink_to(shutil.which(program))
    if exit_status is not None:
        (bin_directory / "python3.14").write_text(f"#!/bin/sh\nexit {exit_status}\n")
        (bin_directory / "python3.14").chmod(0o755)
    output = run_subprocess(["make", "--dry-run", "setup"], make_directory, env={"PATH": str(bin_directory)})
    assert f" {expected} -m venv" in output


def test_environment_files_match_lock_file():
    lock_text = (ROOT / "envs/requirements.lock").read_text()
    locked_pins = set(re.findall(r"^[\w-]+==\S+", lock_text, re.MULTILINE))
    environment = yaml.safe_load((ROOT / "envs/pcaflow.yaml").read_text())
    conda_pins = set(environment["dependencies"][-1]["pip"])
    assert conda_pins <= locked_pins
    assert environment["channels"] == ["conda-forge"]
    assert f"python ={(ROOT / '.python-version').read_text().strip()}" in environment["dependencies"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["counts"]
    required_names = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    assert required_names <= {pin.partition("==")[0] for pin in locked_pins}
    host_only_names = {"psutil", "pygments", "snakemake", "snakemake-executor-plugin-slurm"}
    assert required_names - host_only_names <= {pin.partition("==")[0] for pin in conda_pins}
    assert "://" not in lock_text
