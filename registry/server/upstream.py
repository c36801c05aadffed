"""Project pages from the configured indexes: kept for a minute, and for as long as one is down."""

import asyncio
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from registry.errors import RegistryError, UnavailableError
from registry.packages.http import Client, LoopError
from registry.packages.python.indexes import Index, Indexes
from registry.packages.python.pages import File
from registry.packages.python.simple import project_files
from registry.project.lock import DEFAULT_INDEX
from registry.server.sharing import Recent, SharedWork
from registry.support.observer import Observer

FRESH_SECONDS = 60.0
PATIENCE_SECONDS = 2.0
"""How long a request waits for the index, if there is an older answer to give."""
_FILENAME = re.compile(r"[\w.+!-]{1,250}", re.ASCII)
_ARCHIVE = re.compile(r"(.+)\.(zip|tgz|tbz|txz|tar(\.(gz|bz2|xz))?)", re.IGNORECASE)
Addresses = tuple[tuple[str, str], ...]


class UpstreamError(UnavailableError):
    """Safe to tell a client. The cause, which names the index's address, goes to the observer."""


@dataclass(frozen=True)
class Found:
    index: Index
    files: Mapping[File, Version]


@dataclass
class _Answer:
    found: Found
    time: float


class Upstream:
    def __init__(self, client: Client, mirrors: Mapping[str, str], observer: Observer) -> None:
        self._client = client
        self._observer = observer
        self._indexes = lru_cache(8)(lambda addresses: Indexes(dict(addresses), mirrors))
        self._own_addresses: set[str] = set()
        self._answers = Recent[_Answer]()
        self._work = SharedWork[Found](threads=32)

    async def find(self, name: str, alias: str, addresses: Addresses, since: float = 0) -> Found:
        """An answer from before ``since``, by ``time.monotonic``, is asked for again."""
        key = name, alias, addresses
        known = self._answers.get(key)
        if known and known.time > max(since, time.monotonic() - FRESH_SECONDS):
            return known.found

        async def refresh() -> Found:
            found = await self._work.in_thread(self._fetch, *key)
            self._answers[key] = _Answer(found, time.monotonic())
            return found

        task = self._work.once(key, refresh)
        await asyncio.wait([task], timeout=PATIENCE_SECONDS)
        if not task.done() or task.exception():
            copy = known.found if known else await asyncio.to_thread(self._copy, *key)
            if copy is not None:
                if self._answers.get(key) is known:
                    self._answers[key] = _Answer(copy, time.monotonic())
                return copy
        return await asyncio.shield(task)

    def _fetch(self, name: str, alias: str, addresses: Addresses) -> Found:
        try:
            return self._ask(self._client, name, alias, addresses)
        except RegistryError as error:
            self._observer.warn(f"{error}. {error.hint or ''}".strip())
            message = f"the index gave no answer for {name}; the server's log says why"
            raise UpstreamError(message) from error

    def _copy(self, name: str, alias: str, addresses: Addresses) -> Found | None:
        with suppress(RegistryError):
            return self._ask(Client(offline=True), name, alias, addresses)
        return None

    def _ask(self, client: Client, name: str, alias: str, addresses: Addresses) -> Found:
        for index in self._in_order(alias, addresses):
            try:
                if index.url not in self._own_addresses:
                    return Found(index, _own_files(project_files(client, index, name), name))
            except LoopError:
                self._own_addresses.add(index.url)
        raise UnavailableError(
            "every configured index is this server itself",
            hint="Name another with --mirror '*=URL', or as `default` under [indexes].",
        )

    def _in_order(self, alias: str, addresses: Addresses) -> Iterator[Index]:
        """A manifest may point at this very server, to check candidates; then the next counts."""
        yield self._indexes(addresses)[alias]
        yield (default := self._indexes(addresses)[DEFAULT_INDEX])
        machine = self._indexes(())[DEFAULT_INDEX]
        # Credentials set for the alias "default" were meant for the manifest's address.
        is_borrowed = machine.credentials == default.credentials
        yield replace(machine, credentials=None) if is_borrowed else machine


def _own_files(files: list[File] | None, name: str) -> dict[File, Version]:
    """A page cannot lend us another project's files."""
    return {
        file: version
        for file in {each.filename: each for each in files or ()}.values()
        if (version := version_of(file.filename, name)) is not None
    }


def version_of(filename: str, project: str) -> Version | None:
    """None unless it is a wheel or a source archive of that project."""
    if not _FILENAME.fullmatch(filename):
        return None
    with suppress(ValueError):
        if archive := _ARCHIVE.fullmatch(filename):
            *words, rest = re.split(r"[-_.]+", archive[1], maxsplit=project.count("-") + 1)
            is_own = canonicalize_name("-".join(words)) == project
            return Version(rest) if is_own and archive[1].endswith(f"-{rest}") else None
        name, version, _, _ = parse_wheel_filename(filename)
        return version if name == project else None
    return None
