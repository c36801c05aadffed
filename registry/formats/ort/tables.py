"""Walk the tables of a FlatBuffer. A damaged one raises ``ValueError`` or ``struct.error``."""

import struct
from dataclasses import dataclass
from typing import Any

# Offsets may share their targets, so a small file can describe a vast tree.
_MOST_READS_PER_BYTE = 4


class Buffer:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._allowance = _MOST_READS_PER_BYTE * len(data)

    def root(self) -> "Table":
        return Table(self, self.follow(0))

    def number(self, code: str, position: int) -> Any:
        self._spend(position, struct.calcsize(code))
        return struct.unpack_from(f"<{code}", self.data, position)[0]

    def follow(self, position: int) -> int:
        """Return the position that the offset stored at ``position`` leads to."""
        return position + int(self.number("I", position))

    def vector(self, position: int, item_size: int = 1) -> bytes:
        """Return the content of the vector or string at a position."""
        size = self.number("I", position) * item_size
        self._spend(position + 4, size)
        return self.data[position + 4 : position + 4 + size]

    def _spend(self, position: int, size: int) -> None:
        if not 0 <= position <= len(self.data) - size:
            raise ValueError("an offset leads outside the file")
        # A table's fields are found through a list that many tables share.
        self._allowance -= size if size > 8 else 1
        if self._allowance < 0:
            raise ValueError("its parts repeat without bound")


@dataclass(frozen=True)
class Table:
    """Fields go by their number in the schema. An absent one is zero, empty or None."""

    buffer: Buffer
    position: int

    def has(self, field: int) -> bool:
        return self._place(field) is not None

    def number(self, field: int, code: str) -> Any:
        """Read a scalar, whose type is a ``struct`` code."""
        place = self._place(field)
        return 0 if place is None else self.buffer.number(code, place)

    def numbers(self, field: int, code: str) -> list[Any]:
        content = self.content(field, struct.calcsize(code))
        return [number for (number,) in struct.iter_unpack(f"<{code}", content)]

    def content(self, field: int, item_size: int = 1) -> bytes:
        place = self._place(field)
        return b"" if place is None else self.buffer.vector(self.buffer.follow(place), item_size)

    def text(self, field: int) -> str:
        return self.content(field).decode()

    def contents(self, field: int) -> list[bytes]:
        return [self.buffer.vector(target) for target in self._targets(field)]

    def texts(self, field: int) -> list[str]:
        return [content.decode() for content in self.contents(field)]

    def table(self, field: int) -> "Table":
        place = self._place(field)
        if place is None:
            raise ValueError("a part that it needs is missing")
        return Table(self.buffer, self.buffer.follow(place))

    def tables(self, field: int) -> list["Table"]:
        return [Table(self.buffer, target) for target in self._targets(field)]

    def _targets(self, field: int) -> list[int]:
        place = self._place(field)
        if place is None:
            return []
        start = self.buffer.follow(place)
        count = self.buffer.number("I", start)
        return [self.buffer.follow(start + 4 + 4 * item) for item in range(count)]

    def _place(self, field: int) -> int | None:
        layout = self.position - self.buffer.number("i", self.position)
        entry = 4 + 2 * field
        if entry >= self.buffer.number("H", layout):
            return None
        offset = self.buffer.number("H", layout + entry)
        return self.position + offset if offset else None
