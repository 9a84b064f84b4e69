"""`pcaflow rebuild` and `pcaflow audit` on an archive, and the refusal of invalid archives."""

import hashlib
import json
import re
import shlex
import shutil
import stat
import zipfile

import pytest

from pcaflow.storage import archive as archive_module
from tests.report.test_methods import check_references
from tests.server import MockServer, make_ok_response
from tests.support import ROOT, make_example_frame, run_cli, run_rules


@pytest.fixture(scope="module")
def archived_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archived")
    make_example_frame().to_csv(directory / "t.csv", index=False)
    shutil.copy(run_rules(directory, "ro-crate.zip", source="t.csv") / "ro-crate.zip", directory)
    shutil.rmtree(directory / "results")
    return directory


@pytest.fixture
def directory(archived_project, tmp_path):
    return shutil.copytree(archived_project, tmp_path / "reviewer")


def rebuild_archive(directory, *options, source="t.csv", **keywords):
    return run_cli(directory, "rebuild", "ro-crate.zip", "--source", source, "--out", "new", *options, **keywords)


def edit_archive(directory, edit_manifest=None, replacements=None):
    """Replace members of ro-crate.zip by name, with matching checksums, and apply `edit_manifest` in place."""
    with zipfile.ZipFile(directory / "ro-crate.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    for name, replace_content in (replacements or {}).items():
        members[name] = replace_content(members[name])
        if name in manifest["artifacts"]:
            manifest["artifacts"][name]["sha256"] = hashlib.sha256(members[name]).hexdigest()
    if edit_manifest:
        edit_manifest(manifest)
    with zipfile.ZipFile(directory / "ro-crate.zip", "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


def check_refusal(directory, expected_message, **options):
    """Assert that `rebuild` fails with `expected_message`, and leaves no file in or around `directory`."""
    expected_paths = set(directory.parent.rglob("*"))
    assert expected_message in rebuild_archive(directory, expect_success=False, **options)
    assert set(directory.parent.rglob("*")) == expected_paths


def list_readme_commands(archive_path):
    readme = zipfile.Path(archive_path, "README.md").read_text(encoding="utf-8")
    return [shlex.split(line)[1:] for line in readme.splitlines() if line.startswith("pcaflow ")]


def test_rebuild_is_identical_runs_no_archived_code_and_writes_only_under_out(directory):
    invalid_members = dict.fromkeys(["workflow/Snakefile", "config.yaml"], lambda _: b"raise SystemExit(1)")
    edit_archive(directory, replacements=invalid_members)
    (directory / "t.csv").rename(directory / "renamed.csv")
    output = rebuild_archive(directory, source="renamed.csv")
    assert "The rebuilt results are identical: new/results/t" in output
    assert re.search(r"versions +as recorded", output)
    assert {path.name for path in directory.iterdir()} == {"ro-crate.zip", "renamed.csv", "new"}
    assert "new or empty directory" in rebuild_archive(directory, source="renamed.csv", expect_success=False)
    assert (directory / "new/results/t/model.json").exists()


@pytest.mark.parametrize(
    ("factor", "numpy_version", "verdict"),
    [(1 + 1e-12, "1.0", "equal within tolerance"), (1.001, "1.0", "different"), (1 + 1e-12, None, "different")],
)
def test_verdict_names_the_artifact_and_the_library(directory, factor, numpy_version, verdict):
    def scale_eigenvalue(content):
        eigenvalue = content.splitlines()[1].split(b",")[1]
        return content.replace(eigenvalue, repr(float(eigenvalue) * factor).encode())

    versions = {"numpy": numpy_version} if numpy_version else {}
    edit_archive(directory, lambda manifest: manifest["versions"].update(versions), {"variance.csv": scale_eigenvalue})
    output = rebuild_archive(directory, expect_success=verdict != "different")
    assert f"The rebuilt results are {verdict}:" in output
    assert re.search(rf"{verdict.split()[0]} +(to 1e-06: )?variance.csv", output)
    assert ("numpy: 1.0 →" in output) == bool(numpy_version)
    assert ("variance.csv: eigenvalue contains" in output) == (factor == 1.001)


def test_readme_commands_rebuild_a_glob_with_metadata_and_alignment(tmp_path):
    author, reviewer, frame = tmp_path / "author", tmp_path / "reviewer", make_example_frame()
    (author / "parts/a b").mkdir(parents=True)
    frame[:20].to_csv(author / "parts/a b/1.csv", index=False)
    frame[20:].to_csv(author / "parts/2.csv", index=False)
    frame[["site"]].assign(basin=["north", "south"] * 20).to_csv(author / "my sites.csv", index=False)
    reference_directory = run_rules(author, name="reference", source="parts/2.csv")
    settings = {"source": "parts/**/*.csv", "metadata": "my sites.csv", "align": "results/reference"}
    archive_path = run_rules(author, "ro-crate.zip", **settings) / "ro-crate.zip"
    shutil.copytree(author / "parts", reviewer / "source")
    (reviewer / "source/unrelated.csv").write_text("not,read\n")
    for path in (archive_path, author / "my sites.csv", reference_directory / "eigenvectors.csv"):
        shutil.copy(path, reviewer)
    shutil.rmtree(author)
    check_refusal(reviewer, "Name it with --input", source="source")
    *_, audit_command, rebuild_command = list_readme_commands(reviewer / "ro-crate.zip")
    assert run_cli(reviewer, *audit_command, "--cores", 1).startswith("Audit passed")
    assert "are identical" in run_cli(reviewer, *rebuild_command)


def test_optional_features_are_described_disclosed_and_rebuilt(tmp_path):
    make_example_frame(60).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "names.csv").write_text("load,Sediment load\n")
    settings = {"clusters": 2, "sensitivity": [{"transform": "rank"}], "display_names": "names.csv"}
    settings |= {
        "keep_rows": [{"column": "site", "matches": r"\d\d$", "reason": "pilot"}],
        "transform": {"load": "log"},
    }
    results_directory = run_rules(tmp_path, "ro-crate.zip", report=True, source="t.csv", resamples=20, **settings)
    methods = (results_directory / "methods.md").read_text()
    for expected in [
        "50 were retained and 10 dropped (pilot: 10)",
        "The values of Sediment load were transformed to natural logarithms",
        "Ward's method (Ward, 1963)",
        "number of clusters was set to 2",
        "repeated in 1 variant (transform: rank)",
    ]:
        assert expected in methods
    check_references(methods)
    shutil.copy(results_directory / "ro-crate.zip", tmp_path)
    readme = zipfile.Path(tmp_path / "ro-crate.zip", "README.md").read_text(encoding="utf-8")
    assert (
        "Every distinct value of the columns that a variant ranks (steps/variants/): depth, flow, load, ph." in readme
    )
    assert re.search(r"individual rows.*top_rows.csv.*clusters.csv.*rank_ranges.parquet", readme)

    # Another processor gives another solver history, in a variant too.
    def change_platform(manifest):
        manifest["run"]["arithmetic"] = ["another platform"]

    history_path = "steps/variants/transform-rank/convergence.json"
    edit_archive(tmp_path, change_platform, {history_path: lambda content: content.replace(b"[0.0]", b"[0.0, 0.0]")})
    output = run_cli(tmp_path, *list_readme_commands(tmp_path / "ro-crate.zip")[-1])
    assert "are equal within tolerance" in output
    assert f"not compared {history_path}: it depends on the solver and on rounding\n" in output
    assert "another platform →" in output


def test_downloaded_source_is_neither_fetched_nor_split(tmp_path):
    content = make_example_frame(200).to_csv(index=False).encode()
    (tmp_path / "local.csv").write_bytes(content)
    with MockServer(data=[make_ok_response(content)]) as server:
        url = server.get_url("data/t.csv")
        archive_path = (
            run_rules(tmp_path, "ro-crate.zip", source=f"{url}?token=secret", shard_mb=0.004) / "ro-crate.zip"
        )
    shutil.copy(archive_path, tmp_path)
    readme = zipfile.Path(archive_path, "README.md").read_text(encoding="utf-8")
    assert url in readme
    assert "secret" not in readme
    assert "are identical" in rebuild_archive(tmp_path, source="local.csv")
    assert not (tmp_path / "new/results/_sources").exists()


def test_released_format_is_rebuilt_with_its_changes_named(tmp_path):
    stored_directory = ROOT / "tests/stored/format-2"
    arguments = [stored_directory / "results/survey", "--source", stored_directory / "survey.csv", "--out", "new"]
    output = run_cli(tmp_path, "rebuild", *arguments, expect_success=False).partition("The rebuilt results are ")[2]
    assert "pcaflow: 0.2.0 →" in output
    assert "since that release, the intervals" in output
    assert not re.search(r" (variance.csv|eigenvectors.csv|scores.parquet):", output.partition("not compared")[0])


def test_audit_of_an_archive_ignores_recorded_paths(directory):
    edit_archive(directory, lambda manifest: manifest["run"]["source_paths"].update(source=str(directory / "t.csv")))
    assert "name it with --source" in run_cli(directory, "audit", "ro-crate.zip", "--cores", 1)


@pytest.mark.parametrize(
    "edit_manifest",
    [
        lambda manifest: manifest.update(shard_groups={"../../../escaped": ["all"]}),
        lambda manifest: manifest["batches"].update(all=["../../escaped"]),
        lambda manifest: manifest["shards"]["all"].update(key="../../../private.csv"),
    ],
    ids=["shard group", "batch", "source key"],
)
def test_audit_refuses_partitions_that_are_paths(directory, edit_manifest):
    edit_archive(directory, edit_manifest)
    assert "invalid name of a shard" in run_cli(directory, "audit", "ro-crate.zip", expect_success=False)


@pytest.mark.parametrize("name", ["steps/gram.npy", "steps/convergence.json", "scores.parquet", "variance.csv"])
def test_inspect_reports_an_unreadable_artifact_with_a_matching_checksum(directory, name):
    edit_archive(directory, replacements={name: lambda _: b"\xff"})
    assert "pcaflow: error: " in run_cli(directory, "inspect", "ro-crate.zip", name, expect_success=False)


@pytest.mark.parametrize("content", ["{", "[]", "[" * 1_000_000], ids=["truncated", "list", "nested"])
def test_invalid_manifest_is_refused(directory, content):
    with zipfile.ZipFile(directory / "ro-crate.zip", "w") as archive:
        archive.writestr("manifest.json", content)
    check_refusal(directory, "manifest.json")


def test_another_source_is_refused(directory):
    make_example_frame(seed=1).to_csv(directory / "t.csv", index=False)
    check_refusal(directory, "is not the source that was analysed")


@pytest.mark.parametrize(
    ("keys", "value", "expected_message"),
    [
        (["name"], "../../escaped", "a name of letters"),
        (["source", "files", "source", "name"], "../../../escaped.csv", "outside its directory"),
        (["source", "files", "source", "name"], "", "outside its directory"),
        (["source", "companions", "../.."], {"name": "a", "sha256": ""}, "not those that its settings name"),
        (["settings", "metadata"], {"source": "../private.csv", "on": None}, "not those that its settings name"),
        (["settings", "display_names"], "~nobody/a.csv", "not those that its settings name"),
        (["settings", "align"], "../private", "not those that its settings name"),
        (["settings", "published"], {"by": "", "rows": 1, "columns": 1, "shares": "../a.csv"}, "expected the values"),
        (["settings", "results"], "../escaped", "no setting 'results'"),
        (["artifacts", "variance.csv", "sha256"], "0" * 64, "is damaged: 'variance.csv'"),
    ],
)
def test_manifest_cannot_name_other_paths(directory, keys, value, expected_message):
    def set_value(mapping):
        for key in keys[:-1]:
            mapping = mapping[key]
        mapping[keys[-1]] = value

    edit_archive(directory, set_value)
    check_refusal(directory, expected_message)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "attributes", "expected_message"),
    [
        ("../../escaped", {}, "not a relative path"),
        ("/escaped", {}, "not a relative path"),
        ("..\\escaped", {}, "not a relative path"),
        ("link", {"external_attr": stat.S_IFLNK << 16}, "is a link"),
        ("packed", {"compress_type": zipfile.ZIP_BZIP2}, "other than deflate"),
        ("manifest.json", {}, "more than one member"),
        ("manifest.json/nested", {}, "error"),
    ],
)
def test_invalid_member_is_refused(directory, name, attributes, expected_message):
    member = zipfile.ZipInfo(name)
    for attribute, value in attributes.items():
        setattr(member, attribute, value)
    with zipfile.ZipFile(directory / "ro-crate.zip", "a") as archive:
        archive.writestr(member, "content")
    check_refusal(directory, expected_message)
    assert expected_message in run_cli(directory, "audit", "ro-crate.zip", expect_success=False)


def test_oversized_archive_is_refused_by_its_declared_size(directory, monkeypatch):
    with zipfile.ZipFile(directory / "ro-crate.zip", "a") as archive:
        archive.writestr("large", "content")
        archive.getinfo("large").file_size = 2**40
    check_refusal(directory, "the limit for its size is 536,870,912")
    monkeypatch.setattr(archive_module, "MAX_MEMBER_COUNT", 10)
    check_refusal(directory, "members, and the limit is 10")


@pytest.mark.parametrize("damage", ["truncated", "overwritten", "empty"])
def test_damaged_archive_is_refused(directory, damage):
    content = (directory / "ro-crate.zip").read_bytes()
    variants = {"truncated": content[:5000], "overwritten": content[:200] + bytes(50) + content[250:], "empty": b""}
    (directory / "ro-crate.zip").write_bytes(variants[damage])
    check_refusal(directory, "is damaged")
