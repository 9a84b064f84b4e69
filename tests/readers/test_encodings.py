"""Byte order marks, and non-ASCII bytes beyond the start of a file. Every table here is synthetic."""

import gzip

import pytest

from pcaflow.errors import PcaflowError
from pcaflow.readers.delimited import dialect
from pcaflow.readers.delimited import reader as delimited
from tests.reading import build_and_audit, read_table, write_file
from tests.support import make_example_frame, read_and_clean_table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("header", [0, 1])
@pytest.mark.parametrize(("separator", "delimiter"), [(",", None), (" ", "whitespace")])
def test_byte_order_mark_is_removed_with_a_declared_encoding(tmp_path, encoding, header, separator, delimiter):
    frame = make_example_frame().iloc[:, 1:]
    text = "\ufeff" + frame.to_csv(index=False, header=bool(header), sep=separator, quoting=2)
    path = write_file(tmp_path, text.encode(encoding))
    cleaned = read_and_clean_table(path, encoding=encoding, delimiter=delimiter, header=None if header else 0)
    assert cleaned.values.tolist() == frame.to_numpy().tolist()
    assert not header or cleaned.table.variables == list(frame.columns)
    build_and_audit(tmp_path, source=path.name, encoding=encoding, delimiter=delimiter, header=header)


@pytest.fixture
def late_non_ascii_frame(monkeypatch):
    """A table whose only non-ASCII character lies beyond the prefix that all shards examine."""
    monkeypatch.setattr(dialect, "SAMPLE_BLOCK_BYTES", 2**12)
    monkeypatch.setattr(delimited, "SHARED_HEAD_BYTES", 2**17)
    frame = make_example_frame(9000).assign(site="ascii")
    frame.loc[8990, "site"] = "Crème"
    return frame


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
@pytest.mark.parametrize("shard_count", [1, 2, 5])
def test_late_non_ascii_byte_is_decoded_in_any_shard(tmp_path, late_non_ascii_frame, encoding, shard_count):
    path = write_file(tmp_path, late_non_ascii_frame.to_csv(index=False).encode(encoding))
    shard_readers = [read_table(path, shard_index, shard_count).shard_reader for shard_index in range(shard_count)]
    sites = [
        site
        for shard_reader in shard_readers
        for batch in shard_reader.iter_batches(["site"])
        for site in batch.columns["site"].to_pylist()
    ]
    assert sites == late_non_ascii_frame["site"].tolist()


def test_late_non_ascii_byte_is_decoded_in_a_gzip_file(tmp_path, late_non_ascii_frame):
    path = write_file(
        tmp_path, gzip.compress(late_non_ascii_frame.to_csv(index=False).encode("cp1252")), "table.csv.gz"
    )
    assert read_and_clean_table(path).labels["site"][8990] == "Crème"


def test_deep_audit_passes_with_a_late_non_ascii_byte_in_shards(tmp_path, late_non_ascii_frame):
    path = write_file(tmp_path, late_non_ascii_frame.to_csv(index=False).encode("cp1252"))
    results = build_and_audit(tmp_path, source=path.name, shard_mb=0.1)
    assert len(list((results / "steps" / "read").glob("*.json"))) > 2


def test_mixed_encodings_raise_an_error_that_names_the_setting(tmp_path, late_non_ascii_frame):
    content = late_non_ascii_frame.to_csv(index=False).encode("cp1252").replace(b"ascii", "Zürich".encode(), 1)
    with pytest.raises(PcaflowError, match="`encoding`"):
        read_and_clean_table(write_file(tmp_path, content))
