"""Follow docs/architecture.md's instructions for a new rule and a new preprocessing method, in a copy of the code."""

import json
import re
import shutil

import numpy as np
import pytest

from tests.support import (
    BIN_DIRECTORY,
    ROOT,
    compute_reference_eigenvalues,
    make_example_frame,
    read_eigenvalues,
    run_subprocess,
)

INSTRUCTIONS = (ROOT / "docs/architecture.md").read_text()
EDITED_MODULES = ("preprocessing/preprocessor.py", "settings/preprocessing.py")


def apply_instructions(code_directory):
    for path, code in re.findall(r"^```python\n# (\S+)\n(.*?)^```", INSTRUCTIONS, re.MULTILINE | re.DOTALL):
        with (code_directory / path).open("a") as file:
            file.write(f"\n\n{code}")
    modules = [code_directory / "src/pcaflow" / name for name in EDITED_MODULES]
    for old, new in re.findall(r"^-(.*)\n\+(.*)$", INSTRUCTIONS, re.MULTILINE):
        [module] = [module for module in modules if old in module.read_text()]
        module.write_text(module.read_text().replace(old, new))


def test_documented_rule_and_transformer_run_and_pass_the_audit(tmp_path):
    for name in ("src", "scripts", "workflow", "envs", "profiles"):
        shutil.copytree(ROOT / name, tmp_path / "code" / name)
    apply_instructions(tmp_path / "code")
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    environment, results = {"PYTHONPATH": str(tmp_path / "code/src")}, tmp_path / "results/t"
    command = [BIN_DIRECTORY / "pcaflow", "run", "t.csv", "--no-report", "--set", "transform=cbrt"]
    run_subprocess([*command, "--", "results/t/condition_number.json"], tmp_path, env=environment)
    assert "cube root" in run_subprocess(command, tmp_path, env=environment)

    expected = compute_reference_eigenvalues(np.cbrt(make_example_frame().iloc[:, 1:]))
    np.testing.assert_allclose(read_eigenvalues(results), expected, rtol=1e-12)
    assert json.loads((results / "condition_number.json").read_text()) == pytest.approx(expected[0] / expected[-1])
    assert "condition_number.json" in json.loads((results / "manifest.json").read_text())["artifacts"]
    assert "Audit passed" in run_subprocess(
        [BIN_DIRECTORY / "pcaflow", "audit", results, "--cores", 1], tmp_path, env=environment
    )
