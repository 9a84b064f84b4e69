"""Tamper with a results directory while keeping its manifest consistent."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.storage.artifact_shapes import read_shape
from tests.support import read_json


def perturb_number(path):
    """Change one number in `path` by 0.001, or append a byte if it has none. The file stays well-formed."""
    if path.suffix == ".npy":
        values = np.load(path)
        if values.size:
            values.flat[-1] = values.flat[-1] * 1.001 + 0.001
        np.save(path, values if values.size else np.zeros((0, 1)))
    elif path.suffix == ".parquet":
        table = pq.read_table(path)
        index = max(i for i, field in enumerate(table.schema) if field.type in (pa.float64(), pa.int64()))
        values = table.column(index).to_numpy().copy()
        values[0] += 1 if values.dtype.kind == "i" else 0.001
        pq.write_table(table.set_column(index, table.schema[index], pa.array(values)), path)
    elif path.suffix in (".csv", ".json") and re.search(r"\d", text := path.read_text()):
        digit = re.search(r"(?<=\d\.\d\d)\d", text) or list(re.finditer(r"\d", text))[-1]
        path.write_text(text[: digit.start()] + str((int(digit[0]) + 5) % 10) + text[digit.end() :])
    else:
        path.write_bytes(path.read_bytes() + b" ")


def edit_json(path, change):
    content = read_json(path)
    change(content)
    path.write_text(json.dumps(content))


def make_replacement(old, new):
    def replace_content(path):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return replace_content


def make_swap(first, second):
    def swap_strings(path):
        path.write_text(second.join(part.replace(second, first) for part in path.read_text().split(first)))

    return swap_strings


def tamper_with_artifact(results, name, edit=perturb_number):
    """Apply `edit` to the artifact `name`, and update its hash and shape throughout the manifest."""
    old_hash = compute_sha256(results / name)
    edit(results / name)
    new_hash = compute_sha256(results / name)
    assert new_hash != old_hash

    def update_hashes(manifest):
        manifest["artifacts"][name] |= {"sha256": new_hash, "shape": read_shape(results / name)}
        for job in manifest["jobs"].values():
            job["inputs"] |= {name: new_hash} if job["inputs"].get(name) == old_hash else {}

    edit_json(results / "manifest.json", update_hashes)


def simulate_other_platform(results, has_other_code):
    def update_manifest(manifest):
        manifest["run"]["arithmetic"] = ["another machine"]
        for job in manifest["jobs"].values() if has_other_code else []:
            job["code"], job["libraries"] = "another release", {"numpy": "1.0"}

    edit_json(results / "manifest.json", update_manifest)


def iterate_artifacts(results, names=None):
    """Yield each artifact name, and restore the artifact and the manifest after each iteration."""
    for name in names or read_json(results / "manifest.json")["artifacts"]:
        original_bytes = {path: path.read_bytes() for path in (results / name, results / "manifest.json")}
        yield name
        for path, content in original_bytes.items():
            path.write_bytes(content)


def find_first_invalid_artifact(results):
    try:
        run_audit(StoredResults(results, None))
    except BadArtifactError as error:
        return error.artifact
    return None
