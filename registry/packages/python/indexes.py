"""From an index's alias to its address and credentials."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from registry.errors import InputError, RegistryError, UnavailableError
from registry.packages import uv
from registry.packages.pip_config import pip_setting
from registry.packages.uv_config import uv_index, uv_index_table
from registry.project.lock import DEFAULT_INDEX
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.parsing import load_json
from registry.support.sealed import read_sealed, write_sealed
from registry.support.urls import (
    as_address,
    is_http,
    is_index,
    local_path,
    mirrored,
    url_credentials,
    without_credentials,
)

_VERIFIED = "/verified/simple"


class NoProjectError(UnavailableError):
    """An index answers, and has no files for a project."""


@dataclass(frozen=True)
class Index:
    alias: str
    url: str
    credentials: tuple[str, str] | None = field(default=None, repr=False)
    is_flat: bool = False
    """It is one folder or page of wheels, as for ``--find-links``."""


class Indexes:
    """A project's indexes, and how to reach them. The default is looked up only when needed."""

    def __init__(
        self,
        addresses: Mapping[str, str] | None = None,
        mirrors: Mapping[str, str] | None = None,
        *,
        offline: bool = False,
    ) -> None:
        self.offline = offline
        self._addresses = dict(addresses or {})
        self._flat: set[str] = set()
        self._unfiltered: dict[str, str] = {}
        self._mirrors = mirrors or {}
        self._asking = threading.Lock()
        self._uv_names: dict[str, str] = {}

    def __getitem__(self, alias: str) -> Index:
        with self._asking:
            if alias == DEFAULT_INDEX and alias not in self._addresses:
                self._uv_names[alias], self._addresses[alias] = _configured_default()
        if alias not in self._addresses:
            raise InputError(
                f"the lock names an index {alias!r} that the manifest does not",
                hint="Add it to [indexes], or run `registry resolve`.",
            )
        address = self._addresses[alias]
        if not (alias in self._flat and address.startswith("file:")):
            address = mirrored(address, self._mirrors, alias)
        if not is_index(address):
            # It is not quoted, because a password in a malformed address cannot be told apart.
            raise InputError(
                f"the address of index {alias!r} is not an http, https or file address",
                hint="Check uv's and pip's index settings, and percent-encode any password.",
            )
        credentials = url_credentials(address)
        if credentials is None and address == self._addresses[alias]:
            names = filter(None, [alias, self._uv_names.get(alias)])
            credentials = next(filter(None, map(_environment_credentials, names)), None)
        url = without_credentials(address)
        if alias in self._flat or _is_flat(url.rstrip("/")):
            return Index(alias, url, credentials, is_flat=True)
        with self._asking:
            if url not in self._unfiltered:
                self._unfiltered[url] = _unfiltered(url.rstrip("/"), self.offline)
        return Index(alias, self._unfiltered[url], credentials)

    def add(self, address: str, *, is_flat: bool = False) -> str:
        """Take in an index that a requirements file or a lock names, and return its alias."""
        url = without_credentials(address).rstrip("/")
        for alias, known in self._addresses.items():
            # The manifest's alias may have credentials, or a mirror.
            if without_credentials(known).rstrip("/") == url and not url_credentials(address):
                return alias
        alias = f"source-{digest(url)[:8]}"
        self._addresses[alias] = address
        if is_http(url):
            self._uv_names[alias] = str(uv_index_table(url).get("name", ""))
        if is_flat:
            self._flat.add(alias)
        return alias

    def recorded(self, alias: str) -> str:
        """The index's own address, whichever mirror stands for it."""
        return without_credentials(self._addresses[self[alias].alias]).rstrip("/")

    def share_a_mirror(self, one: str, other: str) -> bool:
        return self[one].url == self[other].url and self._addresses[one] != self._addresses[other]


def run_uv(
    indexes: Sequence[Index],
    *arguments: str,
    stdin: str,
    offline: bool,
    files: Mapping[str, str] | None = None,
    explicit: Sequence[Index] = (),
    variables: Mapping[str, str] | None = None,
) -> str:
    """Run uv with just those indexes, of which the last is its default.

    The ``explicit`` ones serve only packages that ask for them, as ``index0`` and so on.
    """
    import tomlkit

    from registry.packages.credentials import netrc_credentials
    from registry.packages.network import configured_network

    variables = dict(variables or {})
    if not offline:
        variables |= configured_network().uv_variables()
    tables = []
    for number, index in enumerate([*explicit, *indexes]):
        tables.append(_uv_table(index, f"index{number}", is_default=index is indexes[-1]))
        if number < len(explicit):
            tables[-1] |= {"explicit": True, "default": False}
        # A variable keeps a secret out of files and command lines.
        user, password = index.credentials or netrc_credentials(index.url) or ("", "")
        if user:
            variables[f"UV_INDEX_INDEX{number}_USERNAME"] = user
        if password:
            variables[f"UV_INDEX_INDEX{number}_PASSWORD"] = password
    files = {"--config-file": tomlkit.dumps({"index": tables}), **(files or {})}
    return uv.isolated(*arguments, stdin=stdin, variables=variables, files=files, offline=offline)


def _uv_table(index: Index, name: str, *, is_default: bool) -> dict[str, Any]:
    configured = uv_index_table(index.url.rstrip("/"))
    table = {"name": name, "url": index.url, "default": is_default}
    for key in ("authenticate", "ignore-error-codes"):
        if key in configured:
            table[key] = configured[key]
    if index.is_flat:
        table["format"] = "flat"
    if not is_default:
        # The backend's page was read with these credentials, so 403 means "no such project" here.
        table["ignore-error-codes"] = [403, *configured.get("ignore-error-codes", ())]
    return table


def _is_flat(url: str) -> bool:
    if url.startswith("file:"):
        folder = local_path(url)
        return any(folder.glob("*.whl")) and not any(folder.glob("*/index.html"))
    return uv_index_table(url).get("format") == "flat"


def _unfiltered(url: str, offline: bool) -> str:
    """Swap the verified index of a ``registry serve`` for its full one.

    A check that saw only verified releases would never try a new one, nor know what to exclude.
    """
    if not (is_http(url) and url.endswith(_VERIFIED)):
        return url
    server = url.removesuffix(_VERIFIED)
    known = cache_folder("solutions") / f"{digest(server)}.server"
    if not read_sealed(known):
        from registry.packages.http import Client

        with suppress(RegistryError, ValueError), Client(offline=offline) as client:
            page = client.get(f"{server}/health", accept="application/json")
            if page and load_json(page.body) == {"schema": 1, "status": "ok"}:
                write_sealed(known, True)
                return f"{server}/simple"
        return url
    return f"{server}/simple"


def _configured_default() -> tuple[str, str]:
    """The name that uv knows the index by, if any, and its address."""
    name, address = uv_index() or ("", pip_setting("index-url") or uv.builtin_index())
    return name, as_address(address, Path())


def _environment_credentials(alias: str) -> tuple[str, str] | None:
    name = re.sub(r"\W", "_", alias).upper()
    for prefix in ("REGISTRY", "UV"):
        user = os.environ.get(f"{prefix}_INDEX_{name}_USERNAME", "")
        password = os.environ.get(f"{prefix}_INDEX_{name}_PASSWORD", "")
        if user or password:
            return user, password
    return None
