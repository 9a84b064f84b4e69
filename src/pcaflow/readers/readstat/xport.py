"""Split a SAS transport library into its members, and detect truncation. ReadStat does neither."""

import re
from dataclasses import dataclass

from pcaflow.errors import PcaflowError, format_list
from pcaflow.questions import Question, Questions

RECORD_BYTES = 80
TRUNCATED_MESSAGE = "The file is truncated, or is not a SAS transport file."
_MEMBER_HEADER = rb"HEADER RECORD\*{7}MEMB(ER|V8)  HEADER RECORD!{7}"
_OBSERVATION_HEADER = rb"HEADER RECORD\*{7}OBS(  |V8)   HEADER RECORD!{7}"


@dataclass(frozen=True)
class Member:
    name: str
    content: bytes  # a library with this member alone

    def check_complete(self, row_bytes: int) -> None:
        """Raise PcaflowError if the member is truncated. `row_bytes` is the size of one row.

        The data are padded with spaces to a complete record. Only version 8 may store the row count.
        """
        offsets = _find_records(_OBSERVATION_HEADER, self.content)
        if not (offsets and row_bytes):
            raise PcaflowError(TRUNCATED_MESSAGE)
        data_offset = offsets[0] + RECORD_BYTES
        row_count, padding_bytes = divmod(len(self.content) - data_offset, row_bytes)
        padding = self.content[len(self.content) - padding_bytes :]
        declared_row_count = re.search(rb"V8   HEADER RECORD!{7} *(\d{1,15})", self.content[offsets[0] : data_offset])
        if (
            padding.strip(b" \0")
            or padding_bytes > RECORD_BYTES
            or (declared_row_count and int(declared_row_count[1]) > row_count)
        ):
            raise PcaflowError(TRUNCATED_MESSAGE)


def _find_records(pattern: bytes, content: bytes) -> list[int]:
    return [match.start() for match in re.finditer(pattern, content) if match.start() % RECORD_BYTES == 0]


def split_members(content: bytes) -> list[Member]:
    offsets = _find_records(_MEMBER_HEADER, content)
    if len(content) % RECORD_BYTES or not offsets:
        raise PcaflowError(TRUNCATED_MESSAGE)
    members = []
    for start, stop in zip(offsets, [*offsets[1:], len(content)], strict=True):
        name_offset = start + 2 * RECORD_BYTES + 8
        name_bytes = 32 if b"MEMBV8" in content[start : start + RECORD_BYTES] else 8
        name = content[name_offset : name_offset + name_bytes].decode("latin-1").strip(" \0")
        members.append(Member(name, content[: offsets[0]] + content[start:stop]))
    return members


def select_member(members: list[Member], sheet: str | int | None) -> Member:
    """Return the member whose name or 1-based position is `sheet`, which is ignored if there is only one member."""
    if len(members) == 1:
        return members[0]
    names = [member.name.casefold() for member in members]
    description = (
        f"The file contains {len(members)} data sets: {format_list([repr(member.name) for member in members])}."
    )
    if sheet is None:
        is_unique = all(names) and len(set(names)) == len(names)
        answers = [{"sheet": member.name if is_unique else position} for position, member in enumerate(members, 1)]
        raise Questions([Question(f"{description} Which one is the table?", answers[0], answers[1:])])
    if isinstance(sheet, int) and 1 <= sheet <= len(members):
        return members[sheet - 1]
    if str(sheet).casefold() in names:
        return members[names.index(str(sheet).casefold())]
    raise PcaflowError(f"sheet is {sheet!r}, which is not in the file. {description}")
