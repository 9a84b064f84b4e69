"""Iterate over the BIFF records of an xls file, which are stored in an OLE compound file."""

import struct
from collections.abc import Iterator, Sequence

OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MAX_SECTOR_INDEX = 0xFFFFFFFA  # higher values mark the end of a chain or an unused sector
_MINI_SECTOR_SIZE, _DIRECTORY_ENTRY_SIZE = 64, 128
_BOF, _EOF = 0x0809, 0x000A


def read_workbook_stream(content: bytes) -> bytes:
    """Return the Workbook stream of the compound file `content`, or no bytes if it has none."""
    sector_shift, directory_start, mini_cutoff, mini_fat_start, difat_index, difat_count = struct.unpack_from(
        "<30xH16xI4xII4xII", content
    )
    sectors = _split_sectors(content, 1 << sector_shift)[1:]
    fat_indices = _unpack_indices(content[76:512])
    for _ in range(min(difat_count, len(sectors))):
        *indices, difat_index = _unpack_indices(sectors[difat_index])
        fat_indices += indices
    fat = _unpack_indices(b"".join(sectors[index] for index in fat_indices if index < len(sectors)))
    directory = _split_sectors(_read_chain(sectors, fat, directory_start), _DIRECTORY_ENTRY_SIZE)
    entries = [struct.unpack_from("<64s52xII", entry) for entry in directory]
    for stream_name in ("Workbook\0", "Book\0"):
        for name, start, size in entries:
            if name.lower().startswith(stream_name.lower().encode("utf-16-le")):
                if size < mini_cutoff:  # a small stream is stored inside the root entry's stream
                    mini_sectors = _split_sectors(_read_chain(sectors, fat, entries[0][1]), _MINI_SECTOR_SIZE)
                    mini_fat = _unpack_indices(_read_chain(sectors, fat, mini_fat_start))
                    return _read_chain(mini_sectors, mini_fat, start)[:size]
                return _read_chain(sectors, fat, start)[:size]
    return b""


def iter_records(stream: bytes, offset: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield the type and payload of each record in the substream at `offset`, without nested charts."""
    depth = 0
    while offset + 4 <= len(stream):
        record_type, size = struct.unpack_from("<HH", stream, offset)
        depth += (record_type == _BOF) - (record_type == _EOF)
        if depth <= 0:
            return
        if depth == 1:
            yield record_type, stream[offset + 4 : offset + 4 + size]
        offset += 4 + size


def _split_sectors(content: bytes, sector_size: int) -> list[bytes]:
    return [content[offset : offset + sector_size] for offset in range(0, len(content), sector_size)]


def _unpack_indices(content: bytes) -> list[int]:
    return list(struct.unpack_from(f"<{len(content) // 4}I", content))


def _read_chain(sectors: Sequence[bytes], allocation_table: Sequence[int], index: int) -> bytes:
    chain: list[bytes] = []
    while index <= _MAX_SECTOR_INDEX and len(chain) < len(sectors):  # the length check ends a cyclic chain
        chain.append(sectors[index])
        index = allocation_table[index]
    return b"".join(chain)
