"""Read a demo, whole or as a stream."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO

from registry.errors import InputError
from registry.mlagents.recordings import decoding, framing, messages, observations
from registry.mlagents.recordings.data import (
    ARRAYS_LIMIT,
    ActionSpec,
    Records,
    check_size,
    row_bytes,
)
from registry.mlagents.recordings.observations import RowError
from registry.support.files import open_regular
from registry.support.observer import Observer

_BATCH_BYTES = 2**20
_FILL_BYTES = 2**24
"""Decoding takes a few times the size of the rows that it fills."""


class DemoReader:
    """A demo's description, and its records on request. It keeps no file open.

    ``len`` counts the whole records. If the file is cut short, ``warnings`` says so, and so does a
    Python warning, or else the ``observer``.
    """

    def __init__(self, path: str | os.PathLike[str], *, observer: Observer | None = None) -> None:
        self.path = Path(path)
        with self._open() as file:
            self._layout = layout = framing.read_layout(file)
            self._identity = _identity(file)
            (frame,) = next(self._blocks(file, 1))
            self.observations = observations.describe(_first_record(frame).agent.observations)
            self.actions = _action_spec(layout.brain)
            self._row_bytes = row_bytes(self.observations, self.actions)
        self.name = messages.text(layout.metadata.name)
        self.behavior = messages.text(layout.brain.name)
        self.warnings = (layout.problem,) if layout.problem else ()
        for problem in self.warnings:
            if observer:
                observer.warn(f"{self.path}: {problem}")
            else:
                warnings.warn(f"{self.path}: {problem}", stacklevel=2)

    def __len__(self) -> int:
        return self._layout.count

    def read(self, *, max_bytes: int = ARRAYS_LIMIT) -> Records:
        """Read every record, unless the arrays would take more than ``max_bytes``."""
        (records,) = self.batches(len(self), max_bytes=max_bytes)
        return records

    def batches(
        self, size: int | None = None, *, max_bytes: int = ARRAYS_LIMIT
    ) -> Iterator[Records]:
        """Yield the records in order, ``size`` at a time; by default as many as fill a megabyte."""
        if size is None:
            size = max(1, _BATCH_BYTES // self._row_bytes)
        if size < 1:
            raise InputError(f"a batch needs at least one record, not {size}")
        with self._open() as file:
            if _identity(file) != self._identity:
                raise InputError("it was replaced while being read")
            hint = "Read it in smaller pieces, with DemoReader.batches."
            check_size(min(size, len(self)) * self._row_bytes, max_bytes, hint)
            source = self._blocks(file, len(self))
            waiting: list[bytes] = []
            most = max(1, _FILL_BYTES // self._row_bytes)
            for first in range(0, len(self), size):
                out = Records.zeros(min(size, len(self) - first), self.observations, self.actions)
                filled = 0
                while filled < len(out):
                    waiting = waiting or next(source)
                    count = min(len(out) - filled, most)
                    frames, waiting = waiting[:count], waiting[count:]
                    self._fill(frames, out[filled : filled + len(frames)], first + filled)
                    filled += len(frames)
                yield out

    def _blocks(self, file: BinaryIO, count: int) -> Iterator[list[bytes]]:
        yield from framing.blocks(file, self._layout.start, count)
        raise InputError("it was cut short while being read")

    def _fill(self, frames: list[bytes], out: Records, first: int) -> None:
        try:
            records = _parse(frames)
            decoding.fill_agents(list(map(attrgetter("agent"), records)), self.observations, out)
            actions = decoding.read_actions(list(map(attrgetter("action"), records)), self.actions)
        except RowError as error:
            raise RowError(first + error.row, error.message) from error
        for name, array in vars(actions).items():
            getattr(out, name)[...] = array

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        """Open the file, and put its name on every error that is raised while it is open."""
        try:
            with open_regular(self.path) as file:
                yield file
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", file=self.path) from error
        except RowError as error:
            raise InputError(f"record {error.row}: {error.message}", file=self.path) from error
        except InputError as error:
            error.file = os.fspath(self.path)
            raise


def read_demo(path: str | os.PathLike[str]) -> Records:
    """Read every whole record of a demo, as arrays."""
    return DemoReader(path).read()


def _identity(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_dev, status.st_ino


def _parse(frames: list[bytes]) -> list[Any]:
    try:
        return list(framing.parse_records(frames)[:])
    except InputError:
        for row, frame in enumerate(frames):
            try:
                framing.parse_records([frame])
            except InputError as error:
                raise RowError(row, error.message) from error
        raise


def _first_record(frame: bytes) -> Any:
    """Parse the first record. Refuse the old layout, a bare agent with fields numbered past 2."""
    try:
        (record,) = _parse([frame])
        if record.agent.observations:
            return record
    except RowError:
        pass
    try:
        numbers = messages.field_numbers(framing.undelimited(frame))
    except InputError as error:
        raise RowError(0, error.message) from error
    if max(numbers, default=0) > 2:
        raise InputError(
            "it has the layout of demos from before November 2019, which cannot be read",
            hint="Record it again with ML-Agents 0.12 or later.",
        )
    return _parse([frame])[0]


def _action_spec(brain: Any) -> ActionSpec:
    spec = brain.actions
    if spec.continuous or spec.branch_count or spec.branches:
        return ActionSpec(spec.continuous, spec.branches)
    if brain.old_is_continuous:
        return ActionSpec(sum(brain.old_sizes[:1]))
    return ActionSpec(0, brain.old_sizes)
