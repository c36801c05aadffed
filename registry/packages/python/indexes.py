"""From an index's alias to its address and credentials."""

import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from registry.errors import InputError
from registry.packages.pip_config import pip_setting
from registry.packages.python import uv
from registry.packages.python.lock import DEFAULT_INDEX
from registry.packages.python.uv_config import uv_index
from registry.support.urls import is_index, mirrored, url_credentials, without_credentials


@dataclass(frozen=True)
class Index:
    alias: str
    url: str
    credentials: tuple[str, str] | None = field(default=None, repr=False)

    def uv_variables(self, variable: str) -> dict[str, str]:
        """Tell uv of this index without putting a secret on its command line."""
        name = variable.removeprefix("UV_").replace("_", "")
        variables = {variable: f"{name.lower()}={self.url}"}
        if self.credentials:
            variables[f"UV_INDEX_{name}_USERNAME"] = self.credentials[0]
            variables[f"UV_INDEX_{name}_PASSWORD"] = self.credentials[1]
        return variables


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
        address = mirrored(self._addresses[alias], self._mirrors, alias)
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
        return Index(alias, without_credentials(address).rstrip("/"), credentials)

    def recorded(self, alias: str) -> str:
        """The index's own address, whichever mirror stands for it."""
        return without_credentials(self._addresses[self[alias].alias]).rstrip("/")

    def share_a_mirror(self, one: str, other: str) -> bool:
        return self[one].url == self[other].url and self._addresses[one] != self._addresses[other]


def _configured_default() -> tuple[str, str]:
    """The name that uv knows the index by, if any, and its address."""
    return uv_index() or ("", pip_setting("index-url") or uv.builtin_index())


def _environment_credentials(alias: str) -> tuple[str, str] | None:
    name = re.sub(r"\W", "_", alias).upper()
    for prefix in ("REGISTRY", "UV"):
        user = os.environ.get(f"{prefix}_INDEX_{name}_USERNAME", "")
        password = os.environ.get(f"{prefix}_INDEX_{name}_PASSWORD", "")
        if user or password:
            return user, password
    return None
