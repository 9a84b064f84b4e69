"""Paths of the workflow files, in an installed wheel or at the root of a checkout."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent
ROOT = PACKAGE_DIRECTORY / "_bundle" if (PACKAGE_DIRECTORY / "_bundle").is_dir() else PACKAGE_DIRECTORY.parents[1]

SNAKEFILE = ROOT / "workflow" / "Snakefile"
BUNDLED_CONFIG = ROOT / "config.yaml"
CONDA_ENVIRONMENT = ROOT / "envs" / "pcaflow.yaml"
LOCK_FILE = ROOT / "envs" / "requirements.lock"
