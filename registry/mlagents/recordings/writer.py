"""Record a demo, so that a kill at any moment leaves a readable file."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from registry.errors import BoundsError, InputError, ShapeError
from registry.mlagents.recordings import framing, messages
from registry.mlagents.recordings.data import RECORD_LIMIT, ActionSpec
from registry.mlagents.recordings.encoding import AgentInfo, Encoder, action_message, checked_shapes
from registry.mlagents.runtime.writer import numbers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_NAME_BYTES = 16


class DemoWriter:
    """Appends each record unbuffered, and only then counts it in the header.

    ``name`` defaults to the file's stem and ``behavior`` to the name. An existing file is an error
    unless ``overwrite`` is set, because a recording cannot be made again.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        actions: ActionSpec,
        *,
        name: str | None = None,
        behavior: str | None = None,
        encoder: Encoder | None = None,
        overwrite: bool = False,
    ) -> None:
        self.path, self._actions, self._encoder = Path(path), actions, encoder or Encoder()
        name = self.path.stem if name is None else name
        self._name = name.encode(errors="replace")
        self._shapes: list[tuple[int, ...]] | None = None
        self._steps, self._dones, self._reward = 0, 0, 0.0
        brain = _brain((name if behavior is None else behavior).encode(errors="replace"), actions)
        header = self._header() + framing.delimited(brain)
        try:
            self._file = self.path.open("wb" if overwrite else "xb", buffering=0)
        except OSError as error:
            hint = "Pass overwrite=True." if isinstance(error, FileExistsError) else None
            raise self._unwritable(error, hint) from error
        self._end = 0
        try:
            self._append(header)
        except InputError:
            self._file.close()
            raise

    def write(self, agent: AgentInfo, continuous: ArrayLike = (), discrete: ArrayLike = ()) -> None:
        """Add a record. One that is refused leaves the file as it was."""
        if self._file.closed:
            raise InputError("the demo is closed", file=self.path)
        shapes = checked_shapes(agent, self._shapes)
        self._check_actions(agent, continuous, discrete)
        record = messages.Record(action=action_message(continuous, discrete), agent={})
        record.agent.MergeFromString(self._encoder.agent(agent))
        data = record.SerializeToString()
        if len(data) > RECORD_LIMIT:
            raise InputError(f"a record of {len(data):,} bytes passes the limit", file=self.path)
        self._append(framing.delimited(data))
        self._shapes = shapes
        self._steps += 1
        self._dones += record.agent.done
        self._reward += record.agent.reward
        self._write_at(0, self._header())

    def close(self) -> None:
        if self._file.closed:
            return
        try:
            with self._file:
                os.fsync(self._file.fileno())
        except OSError as error:
            raise self._unwritable(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_actions(self, agent: AgentInfo, continuous: ArrayLike, discrete: ArrayLike) -> None:
        spec, chosen = self._actions, numbers(discrete)
        shapes = numbers(continuous).shape, chosen.shape
        if shapes != ((spec.continuous,), (len(spec.branches),)):
            raise ShapeError(
                f"actions of shapes {list(shapes[0])} and {list(shapes[1])} do not fit "
                f"{spec.continuous} continuous actions and {len(spec.branches)} branches"
            )
        branches = list(spec.branches)
        pairs = zip(chosen.tolist(), branches, strict=True)
        if not all(action in range(size) for action, size in pairs):
            raise BoundsError(f"actions {chosen.tolist()} are not in branches {branches}")
        flags = 0 if agent.mask is None else np.size(agent.mask)
        if flags not in (0, sum(branches)):
            raise ShapeError(f"a mask of {flags} flags does not fit branches {branches}")

    def _header(self) -> bytes:
        """Build the metadata. Its size is fixed, so the name is cut shorter as the counts grow."""
        episodes = self._dones + 1
        metadata = messages.Metadata(
            version=1, steps=self._steps, episodes=episodes, reward=self._reward / episodes
        )
        room = min(_NAME_BYTES, framing.HEADER_BYTES - 3 - metadata.ByteSize())
        metadata.name = self._name[:room].decode(errors="ignore").encode()
        return framing.delimited(metadata.SerializeToString()).ljust(framing.HEADER_BYTES, b"\0")

    def _append(self, data: bytes) -> None:
        try:
            self._write_at(self._end, data)
        except BaseException:
            with suppress(OSError):
                self._file.truncate(self._end)
            raise
        self._end += len(data)

    def _write_at(self, position: int, data: bytes) -> None:
        rest = memoryview(data)
        try:
            self._file.seek(position)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError, hint: str | None = None) -> InputError:
        return InputError(f"cannot be written: {error.strerror}", file=self.path, hint=hint)


def _brain(name: bytes, spec: ActionSpec) -> bytes:
    brain = messages.Brain(name=name)
    brain.actions.continuous, brain.actions.branch_count = spec.continuous, len(spec.branches)
    brain.actions.branches.extend(spec.branches)
    # For trainers older than hybrid actions, which these fields cannot express.
    if not (spec.continuous and spec.branches):
        brain.old_is_continuous = int(spec.continuous > 0)
        brain.old_sizes.extend([spec.continuous] if spec.continuous else spec.branches)
    return bytes(brain.SerializeToString())
