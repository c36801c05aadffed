"""Move the files that tasks name to another machine, each once, by content."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from registry.errors import UnavailableError
from registry.runtime.model import Model
from registry.support.digests import digest, file_digest
from registry.support.files import open_regular

# Dask warns of a task whose arguments are much larger.
PARCEL_BYTES = 4 * 2**20
Piece = tuple[str, int, bytes, bool]
"""A file's digest, an offset, the bytes there, and whether they are its last."""


@dataclass(frozen=True)
class Travelling:
    """A path, or a model, that is tied to no machine."""

    files: Mapping[str, str]
    """Digests by relative path; the main file comes first."""
    model: Model | None = None


class Outbox:
    """The sending side. It is packed from one thread, and then read from many."""

    def __init__(self) -> None:
        self._digests: dict[Path, str] = {}
        self._paths: dict[str, Path] = {}

    def pack(self, value: Any, needed: set[str]) -> Any:
        """``value`` without paths. The digests of its files are added to ``needed``."""

        def travelling(item: Model | Path) -> Travelling:
            paths = [item.path, *item.side_files] if isinstance(item, Model) else [item]
            files = {x.relative_to(paths[0].parent).as_posix(): self._digest(x) for x in paths}
            needed.update(files.values())
            if isinstance(item, Path):
                return Travelling(files)
            # A path of one system cannot even be unpickled on another.
            return Travelling(files, replace(item, path=None, side_files=()))  # type: ignore[arg-type]

        return _converted(value, (Model, Path), travelling)

    def parcels(self, digests: Iterable[str]) -> Iterator[list[Piece]]:
        """Small files share a parcel, and large ones are split."""
        parcel: list[Piece] = []
        room = PARCEL_BYTES
        for name in digests:
            with open_regular(self._paths[name]) as file:
                is_last = False
                while not is_last:
                    offset, data = file.tell(), file.read(room)
                    room -= len(data)
                    parcel.append((name, offset, data, is_last := room > 0))
                    if not room:
                        yield parcel
                        parcel, room = [], PARCEL_BYTES
        if parcel:
            yield parcel

    def _digest(self, path: Path) -> str:
        if path not in self._digests:
            self._digests[path] = file_digest(path)
            self._paths[self._digests[path]] = path
        return self._digests[path]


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

    def unpack(self, value: Any, scratch: Path) -> Any:
        """``value`` with paths again, to files that are laid out in ``scratch``."""

        def arrived(item: Travelling) -> Model | Path:
            folder = scratch / digest(list(item.files.items()))[:16]
            main, *others = paths = [folder / PurePosixPath(name) for name in item.files]
            for path, name in zip(paths, item.files.values(), strict=True):
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    # onnx refuses a side file that is a link of either kind.
                    _place(self.folder / name, path, may_link=path is main)
            return replace(item.model, path=main, side_files=tuple(others)) if item.model else main

        return _converted(value, (Travelling,), arrived)


def _place(source: Path, target: Path, *, may_link: bool) -> None:
    try:
        (os.link if may_link else shutil.copyfile)(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _converted(value: Any, kinds: tuple[type, ...], convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, kinds):
        return convert(value)
    if isinstance(value, Mapping):
        return {key: _converted(item, kinds, convert) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_converted(item, kinds, convert) for item in value]
    return value
