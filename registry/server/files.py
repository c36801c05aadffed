"""Every file is served from a cache that holds it under its hash, once that has been checked."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from registry.errors import RegistryError, UnavailableError
from registry.packages.http import Client
from registry.packages.python.indexes import Index
from registry.packages.python.pages import File
from registry.packages.python.simple import download
from registry.server.metadata import fetch_metadata, read_metadata
from registry.server.sharing import SharedWork
from registry.server.upstream import UpstreamError
from registry.server.watching import signature
from registry.support.digests import digest, file_digest
from registry.support.home import cache_folder
from registry.support.observer import Observer
from registry.support.scratch import clear_leftovers, delete, scratch_file
from registry.support.sealed import read_sealed, write_sealed
from registry.support.urls import redact

PATIENCE_SECONDS = 5.0
"""After this long, a download is passed on as it arrives: pip gives up after 15 s of silence."""
_CHUNK = 2**19
_POLL_SECONDS = 0.05
_BINARY = "application/octet-stream"


class _Cached(FileResponse):
    chunk_size = _CHUNK


class _Arriving(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # An unfinished response drops the connection, which is how the client learns of it.
        with suppress(UpstreamError):
            await super().__call__(scope, receive, send)


@dataclass(frozen=True)
class _Job:
    file: File
    index: Index | None
    path: Path


class FileCache:
    def __init__(self, client: Client, observer: Observer) -> None:
        self._client = client
        self._observer = observer
        self._folder = cache_folder("files")
        self._drafts: dict[Path, Path] = {}
        """Where each file that is being downloaded is so far."""
        self._sound: dict[str, Hashable] = {}
        """The signature that each file had when its hash was last seen to be right."""
        self._work = SharedWork[None](threads=32)
        clear_leftovers(self._folder)

    async def response(self, request: Request, file: File, index: Index | None = None) -> Response:
        key = _key(file)
        path = self._folder / key
        headers = {"ETag": f'"{key}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        if key not in self._sound or self._sound[key] != signature(path):
            job = _Job(file, index, path)
            task = self._work.once(key, lambda: self._obtain(job))
            await asyncio.wait([task], timeout=PATIENCE_SECONDS)
            if not task.done() and "range" not in request.headers:
                body = _follow(job, task, self._drafts) if request.method == "GET" else ()
                return _Arriving(body, media_type=_BINARY)
            await asyncio.shield(task)
        return _Cached(path, headers=headers, media_type=_BINARY, stat_result=path.stat())

    async def metadata(self, file: File, index: Index | None) -> bytes:
        """Return a wheel's core metadata: the index's own copy, or else that in the wheel."""
        wheel = self._folder / _key(file)
        path = wheel.with_suffix(".metadata")
        content: bytes | None = read_sealed(path)
        if content is not None:
            return content
        if index and file.has_metadata and not wheel.exists():
            content = await self._work.in_thread(fetch_metadata, self._client, index, file)
        if content is None:
            job = _Job(file, index, wheel)
            await asyncio.shield(self._work.once(wheel.name, lambda: self._obtain(job)))
            try:
                content = await self._work.in_thread(read_metadata, wheel)
            except RegistryError as error:
                raise UpstreamError(f"{file.filename} is {error}") from error
        write_sealed(path, content)
        return content

    async def _obtain(self, job: _Job) -> None:
        try:
            seen = signature(job.path)
            if not await self._work.in_thread(_is_intact, job):
                with scratch_file(self._folder) as self._drafts[job.path]:
                    await self._work.in_thread(self._download, job, self._drafts[job.path])
                    if job.path.is_dir():
                        delete(job.path)
                    # Here and not in the thread: Windows cannot rename what a follower has open.
                    self._drafts[job.path].replace(job.path)
                seen = signature(job.path)
            self._sound[job.path.name] = seen
        except (RegistryError, OSError) as error:
            self._observer.warn(f"{job.file.filename} was not served: {error}")
            message = f"{job.file.filename} could not be fetched intact; the server's log says why"
            raise UpstreamError(message) from error
        finally:
            self._drafts.pop(job.path, None)

    def _download(self, job: _Job, draft: Path) -> None:
        with draft.open("wb") as file:
            download(self._client, job.index, job.file.url, file)
        if job.file.sha256 is None:
            write_sealed(_first_hash(job), file_digest(draft))
        elif file_digest(draft) != job.file.sha256:
            raise UnavailableError(f"{redact(job.file.url)} does not have the listed SHA-256 hash")


def _key(file: File) -> str:
    return file.sha256 or f"unhashed-{digest(file.url)}"


def _first_hash(job: _Job) -> Path:
    """For a file with no listed hash, the one that it had when it arrived."""
    return job.path.with_suffix(".sha256")


def _is_intact(job: _Job) -> bool:
    with suppress(RegistryError, OSError):
        return file_digest(job.path) == (job.file.sha256 or read_sealed(_first_hash(job)))
    return False


async def _follow(
    job: _Job, task: asyncio.Task[None], drafts: Mapping[Path, Path]
) -> AsyncIterator[bytes]:
    """The last piece is held back until the hash is known, so no client gets a wrong file whole."""
    position, held, hashed = 0, b"", hashlib.sha256()
    while True:
        if is_done := task.done():
            task.result()
        source = job.path if is_done else drafts.get(job.path)
        if chunk := source and _read(source, position):
            yield held
            position, held = position + len(chunk), chunk
            hashed.update(chunk)
        elif is_done:
            break
        await asyncio.sleep(0 if chunk else _POLL_SECONDS)
    # The download may have started again, after some of its first attempt was passed on.
    if (job.file.sha256 or read_sealed(_first_hash(job))) != hashed.hexdigest():
        raise UpstreamError(f"{job.file.filename} changed while it was being fetched")
    yield held


def _read(path: Path, position: int) -> bytes:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(position)
        return file.read(_CHUNK)
    return b""
