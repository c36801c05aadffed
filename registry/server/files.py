"""Every file is served from a cache that holds it under its hash, once that has been checked."""

import asyncio
import hashlib
import os
import shutil
from collections.abc import AsyncIterator, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit
from urllib.request import url2pathname

from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from registry.errors import RegistryError, UnavailableError
from registry.packages.http import Client
from registry.packages.python.indexes import Index
from registry.packages.python.pages import File
from registry.packages.python.simple import WHEEL_LIMIT, authorization
from registry.server.sharing import SharedWork
from registry.server.upstream import UpstreamError
from registry.server.watching import signature
from registry.support.digests import digest, file_digest
from registry.support.files import open_regular
from registry.support.home import cache_folder
from registry.support.observer import Observer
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
    draft: Path


class FileCache:
    def __init__(self, client: Client, observer: Observer) -> None:
        self._client = client
        self._observer = observer
        self._folder = cache_folder("files")
        self._draft_suffix = f".{os.urandom(6).hex()}.tmp"
        self._sound: dict[str, Hashable] = {}
        """The signature that each file had when its hash was last seen to be right."""
        self._work = SharedWork[None](threads=32)

    async def response(self, request: Request, file: File, index: Index | None = None) -> Response:
        key = file.sha256 or f"unhashed-{digest(file.url)}"
        path = self._folder / key
        headers = {"ETag": f'"{key}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        is_whole = "range" not in request.headers
        if key not in self._sound or self._sound[key] != signature(path):
            job = _Job(file, index, path, path.with_suffix(self._draft_suffix))
            task = self._work.once(key, lambda: self._obtain(job))
            await asyncio.wait([task], timeout=PATIENCE_SECONDS)
            if not task.done() and is_whole:
                body = _follow(job, task) if request.method == "GET" else ()
                return _Arriving(body, media_type=_BINARY)
            await asyncio.shield(task)
        status = path.stat()
        if is_whole and status.st_size <= _CHUNK:  # Handing it to a thread costs more than a read.
            headers["Accept-Ranges"] = "bytes"
            return Response(path.read_bytes(), headers=headers, media_type=_BINARY)
        return _Cached(path, headers=headers, media_type=_BINARY, stat_result=status)

    async def _obtain(self, job: _Job) -> None:
        try:
            seen = signature(job.path)
            if not (seen and await self._work.in_thread(_has_hash, job.path, job.file.sha256)):
                await self._work.in_thread(self._download, job)
                # Here and not in the thread: Windows cannot rename what a follower has open.
                job.draft.replace(job.path)
                seen = signature(job.path)
            self._sound[job.path.name] = seen
        except (RegistryError, OSError) as error:
            self._observer.warn(f"{job.file.filename} was not served: {error}")
            message = f"{job.file.filename} could not be fetched intact; the server's log says why"
            raise UpstreamError(message) from error
        finally:
            with suppress(OSError):
                job.draft.unlink()

    def _download(self, job: _Job) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with job.draft.open("wb") as draft:
            self._copy(job.file.url, job.index, draft)
        if not _has_hash(job.draft, job.file.sha256):
            raise UnavailableError(f"{redact(job.file.url)} does not have the listed SHA-256 hash")

    def _copy(self, url: str, index: Index | None, draft: BinaryIO) -> None:
        if url.startswith("file:"):
            with open_regular(Path(url2pathname(urlsplit(url).path))) as source:
                shutil.copyfileobj(source, draft)
            return
        allowed = authorization(index, url) if index else None
        if not self._client.download(url, draft, limit=WHEEL_LIMIT, authorization=allowed):
            raise UnavailableError(f"{redact(url)} is listed, but not there")


def _has_hash(path: Path, sha256: str | None) -> bool:
    return sha256 is None or file_digest(path) == sha256


async def _follow(job: _Job, task: asyncio.Task[None]) -> AsyncIterator[bytes]:
    """The last piece is held back until the hash is known, so no client gets a wrong file whole."""
    position, held, hashed = 0, b"", hashlib.sha256()
    while True:
        if is_done := task.done():
            task.result()
        if chunk := _read(job.path if is_done else job.draft, position):
            yield held
            position, held = position + len(chunk), chunk
            hashed.update(chunk)
        elif is_done:
            break
        await asyncio.sleep(0 if chunk else _POLL_SECONDS)
    # The download may have started again, after some of its first attempt was passed on.
    if job.file.sha256 not in (None, hashed.hexdigest()):
        raise UpstreamError(f"{job.file.filename} changed while it was being fetched")
    yield held


def _read(path: Path, position: int) -> bytes:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(position)
        return file.read(_CHUNK)
    return b""
