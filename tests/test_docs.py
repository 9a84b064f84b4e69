"""Execute the commands and validate the configs and links in the documentation."""

import re
import shlex
import shutil

import pytest
import yaml

from pcaflow.settings.config import Config
from tests.support import BIN_DIRECTORY, ROOT, make_example_frame, run_cli, run_forked_script, run_pcaflow, write_config

DOC_PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_documented_pcaflow_commands_succeed(tmp_path):
    """Commands run in reading order, on synthetic files with the documented names."""
    make_example_frame(60).assign(Region=["north", "south"] * 30).rename(columns={"site": "Site"}).to_excel(
        tmp_path / "survey.xlsx", index=False
    )
    make_example_frame(9, seed=1).to_csv(tmp_path / "new.csv", index=False)
    pages = [ROOT / "README.md", ROOT / "docs/your-table.md", *DOC_PAGES]
    lines = [line for page in pages for block in extract_code_blocks(page, "sh") for line in block.splitlines()]
    commands = dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines if line.startswith("pcaflow "))
    assert {command[1] for command in commands} == {"run", "apply", "audit", "diff", "inspect", "rebuild"}
    for command in commands:
        has_snakemake_options = "--" in command and any(
            argument[0] == "-" for argument in command[command.index("--") + 1 :]
        )
        (run_pcaflow if has_snakemake_options else run_cli)(tmp_path, *command[1:])


def list_snakemake_commands():
    lines = [line for page in DOC_PAGES for block in extract_code_blocks(page, "sh") for line in block.splitlines()]
    inline_code = [code for page in DOC_PAGES for code in re.findall(r"`([^`\n]+)`", page.read_text())]
    return sorted({text for text in lines + inline_code if text.split()[:1] == ["snakemake"]})


def test_snakemake_commands_are_extracted_from_docs():
    assert {"snakemake", "snakemake --configfile my.yaml"} < set(list_snakemake_commands())


@pytest.mark.parametrize("command", list_snakemake_commands())
def test_documented_snakemake_command_succeeds_in_repository_root(tmp_path, command):
    for name in ("src", "scripts", "workflow", "envs", "profiles", "config", "resources"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    make_example_frame().to_csv(tmp_path / "survey.csv", index=False)
    write_config(tmp_path, "my.yaml", survey={"source": "survey.csv", "resamples": 20, "permutations": 20})
    arguments = shlex.split(command, comments=True)[1:] + (["-n"] if "slurm" in command else [])
    output = run_forked_script(
        [BIN_DIRECTORY / "snakemake", *arguments], tmp_path, env={"PYTHONPATH": str(tmp_path / "src")}
    )
    report_names = {path.parent.name for path in tmp_path.glob("results/*/report.html")}
    if not arguments:
        assert report_names == {"boston", "nata_synthetic", "rotation2d"}
    elif arguments == ["--configfile", "my.yaml"]:
        assert report_names == {"survey"}
    else:
        assert output.strip()


def test_documented_configs_are_valid():
    config_texts = [block for page in DOC_PAGES for block in extract_code_blocks(page, "yaml") if "analyses:" in block]
    assert len(config_texts) >= 2
    for text in [*config_texts, (ROOT / "config/config.yaml").read_text()]:
        assert Config.from_json(yaml.safe_load(text)).build_names


@pytest.mark.parametrize("page", DOC_PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    targets = re.findall(r"(?:^|`)make ([a-z][\w-]*)", page.read_text(), re.MULTILINE)
    assert [target for target in targets if f"\n{target}:" not in (ROOT / "Makefile").read_text()] == []
