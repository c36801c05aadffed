"""The folder in which a program's processes leave what they saw.

It has a folder for each model, with ``model.json``, samples and remarks. Every file appears whole
and at once, so a program that is killed loses nothing, and processes need no lock.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

MOST_MODELS = 64
# For each model: so many samples of a new kind and so many others, with this many times the
# bytes that will be kept.
_MOST_OF_EACH, _SPARE = 32, 4
_MOST_REMARKS = 16
# The program may need the last of the disk more than we do.
_RESERVED_BYTES = 2**28


class Spool:
    def __init__(self, folder: Path, most_bytes: int, project: str) -> None:
        self.folder, self.most_bytes, self._project = folder, most_bytes, Path(project)

    def remark(self, folder: Path, topic: str, text: str) -> None:
        """Leave a line for the host, unless that fails too."""
        with suppress(OSError):
            if len(list(folder.glob(f"*.{topic}"))) < _MOST_REMARKS:
                with self._writing(folder / f"{_digest(text)}.{topic}") as draft:
                    draft.write_bytes(text.encode(errors="replace"))

    def add_file(
        self, source: str | os.PathLike[str] | bytes | Callable[[Path], object], suffix: str
    ) -> dict[str, object]:
        """Describe where a model is. One that has no file is saved."""
        if isinstance(source, bytes):
            self._require_room(len(source))
            return self._saved(lambda path: path.write_bytes(source), suffix)
        if callable(source):
            self._require_room(0)
            return self._saved(source, suffix)
        return self._found(_full_path(source))

    def add_model(self, facts: Mapping[str, object]) -> Path:
        """Return the folder of a model with those facts, which every process shares."""
        text = json.dumps(facts, sort_keys=True)
        folder = self.folder / f"model-{_digest(text)}"
        if not folder.exists():
            self._require_place("model-*")
            with self._writing(folder) as draft:
                draft.mkdir()
                (draft / "model.json").write_text(text, encoding="utf-8")
                (draft / f"{time.time_ns()}.loaded").touch()
        return folder

    def add_sample(self, folder: Path, arrays: Mapping[str, Any], kind: str) -> None:
        """Save inputs, if there is room. The first of each kind has room apart from the rest."""
        ending, saved = f"{_digest(kind)}.first.npz", list(folder.glob("*.first.npz"))
        if any(path.name.endswith(ending) for path in saved):
            ending, saved = f"{os.getpid()}.other.npz", list(folder.glob("*.other.npz"))
        size = sum(array.nbytes for array in arrays.values())
        used = sum(path.stat().st_size for path in saved)
        if len(saved) >= _MOST_OF_EACH or used + size > _SPARE * self.most_bytes:
            return
        self._require_room(size)
        with self._writing(folder / f"{time.time_ns()}.{ending}") as draft:
            write_arrays(draft, arrays)

    def _found(self, path: Path) -> dict[str, object]:
        """Describe a model's file. One in a temporary folder is copied before it can go."""
        status = path.stat()
        stamp = [status.st_size, status.st_mtime_ns]
        if not self._is_temporary(path):
            return {"path": str(path), "stamp": stamp}
        folder = self.folder / f"copy-{_digest(repr((path, stamp)))}"
        if not folder.exists():
            self._require_place("copy-*")
            files = [path]
            for other in path.parent.iterdir():
                if other.name.startswith(path.stem) and other.suffix != path.suffix:
                    files += [other] if other.is_file() else []
            self._require_room(sum(file.stat().st_size for file in files))
            with self._writing(folder) as draft:
                draft.mkdir()
                for file in files:
                    shutil.copyfile(file, draft / file.name)
        return {"path": str(path), "stamp": stamp, "copy": str(folder / path.name)}

    def _saved(self, save: Callable[[Path], object], suffix: str) -> dict[str, object]:
        """Save a model that has no file, in a folder that is named for its content."""
        draft = self._draft_name()
        try:
            draft.mkdir()
            save(draft / f"model{suffix}")
            content = hashlib.sha256()
            for file in sorted(draft.iterdir()):
                with file.open("rb") as stream:
                    for block in iter(lambda: stream.read(2**20), b""):
                        content.update(block)
            folder = self.folder / f"copy-{content.hexdigest()[:16]}"
            if not folder.exists():
                self._require_place("copy-*")
                _rename(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return {"copy": str(folder / f"model{suffix}")}

    def _is_temporary(self, path: Path) -> bool:
        folders = path.resolve().parents
        roots = [os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP")]
        roots.append(str(self.folder.parents[1]))
        is_in_one = any(Path(root).resolve() in folders for root in roots if root)
        return is_in_one and self._project not in folders

    def _require_place(self, pattern: str) -> None:
        if len(list(self.folder.glob(pattern))) >= MOST_MODELS:
            raise ValueError(f"only the first {MOST_MODELS} models are recorded")

    def _require_room(self, size: int) -> None:
        if shutil.disk_usage(self.folder).free < size + _RESERVED_BYTES:
            raise OSError(errno.ENOSPC, "the disk with the temporary folder is nearly full")

    def _draft_name(self) -> Path:
        return self.folder / f"draft-{os.urandom(8).hex()}"

    @contextmanager
    def _writing(self, path: Path) -> Iterator[Path]:
        draft = self._draft_name()
        try:
            yield draft
            _rename(draft, path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            draft.unlink(missing_ok=True)


def write_arrays(file: Any, arrays: Mapping[str, Any]) -> None:
    """Write an ``.npz`` file. ``numpy.savez`` would take some names for its own parameters."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            # A bare ZipInfo has a fixed date, so the same samples give the same bytes.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _full_path(path: str | os.PathLike[str]) -> Path:
    """Keep links, which a deployment may point elsewhere, unless ``..`` leads out of one."""
    full, real = Path(os.path.abspath(path)), Path(path).resolve()  # noqa: PTH100 (it drops `..`)
    return full if full.resolve() == real else real


def _rename(draft: Path, path: Path) -> None:
    try:
        draft.rename(path)
    except OSError:
        if not path.exists():  # If it does, another process wrote the same.
            raise


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
