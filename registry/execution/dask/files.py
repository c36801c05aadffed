"""Move the files that jobs name to another machine, each once, by content."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import cast

from registry.errors import UnavailableError
from registry.execution.job import Job
from registry.execution.subject import Subject
from registry.support.digests import digest, file_digest
from registry.support.files import open_regular

# Dask warns of a task whose arguments are much larger.
PARCEL_BYTES = 4 * 2**20
Piece = tuple[str, int, bytes, bool]
"""A file's digest, an offset, the bytes there, and whether they are its last."""


class Outbox:
    """The sending side. Any number of threads may use it."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        paths: set[Path] = set()
        for job in jobs:
            paths.update(job.files)
        self._digests = {path: file_digest(path) for path in paths}
        self._paths = {content: path for path, content in self._digests.items()}

    def pack(self, subjects: Iterable[Subject]) -> tuple[list[Subject], dict[str, str]]:
        """Return the subjects with nothing of this machine in them, and their files' digests."""
        files: dict[str, str] = {}

        def portable(path: Path, folder: Path) -> Path:
            # A path of one system cannot even be unpickled on another.
            name = f"{digest(str(folder))[:16]}/{path.relative_to(folder).as_posix()}"
            files[name] = self._digests[path]
            return cast(Path, name)

        packed = []
        for subject in subjects:
            values = {field.name: getattr(subject, field.name) for field in fields(Subject)}
            plain = replace(Subject(**values), command=(), sources={})
            packed.append(plain.relocated(portable))
        return packed, files

    def parcels(self, digests: Iterable[str]) -> Iterator[list[Piece]]:
        """Read those files into parcels. Small files share one, and large ones are split."""
        parcel: list[Piece] = []
        room = PARCEL_BYTES
        for name in digests:
            with open_regular(self._paths[name]) as file:
                is_last = False
                while not is_last:
                    offset, data = file.tell(), file.read(room)
                    room -= len(data)
                    is_last = room > 0
                    parcel.append((name, offset, data, is_last))
                    if not room:
                        yield parcel
                        parcel, room = [], PARCEL_BYTES
        if parcel:
            yield parcel


@dataclass(frozen=True)
class Inbox:
    """The receiving side. A file gets its name only once it is whole and has the right digest."""

    folder: Path

    def lacking(self, digests: Iterable[str]) -> list[str]:
        return [name for name in digests if not (self.folder / name).exists()]

    def receive(self, sender: str, parcel: Iterable[Piece]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, offset, data, is_last in parcel:
            draft = self.folder / f"{name}.{sender}"
            with draft.open("r+b" if offset else "wb") as file:
                file.seek(offset)
                file.write(data)
            if is_last and file_digest(draft) != name:
                draft.unlink()
                raise UnavailableError("a file changed while it was being sent")
            if is_last:
                draft.replace(self.folder / name)

    def unpack(
        self, subjects: Iterable[Subject], files: Mapping[str, str], scratch: Path
    ) -> list[Subject]:
        """Lay the files out in ``scratch``, and return the subjects with their paths there."""
        for name, content in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            # Not a link, since onnx refuses a side file that is a link of either kind.
            shutil.copyfile(self.folder / content, scratch / name)
        return [subject.relocated(lambda path, _: scratch / path) for subject in subjects]
