"""Registry credentials from Unity's .upmconfig.toml files."""

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.packages.addresses import public
from registry.support.files import is_readable, read_text
from registry.support.toml import parse_toml


@dataclass(frozen=True)
class Credential:
    header: str = field(repr=False)
    origin: str
    """The table and file that it came from."""


class Credentials:
    def __init__(self) -> None:
        self.files = _config_files()
        self._by_url: dict[str, Credential] = {}
        for file in reversed(self.files):
            for url, table in _auth_tables(file).items():
                for key, scheme in (("_auth", "Basic"), ("token", "Bearer")):
                    secret = table.get(key) if isinstance(table, dict) else None
                    if isinstance(secret, str) and secret.strip():
                        origin = f'[npmAuth."{public(url)}"] in {file}'
                        self._by_url[_key(url)] = Credential(f"{scheme} {secret.strip()}", origin)

    def find(self, registry: str) -> Credential | None:
        """As in Unity, a table counts only for its own address, not for those below it."""
        return self._by_url.get(_key(registry))

    def explain(self, registry: str) -> str:
        """Which credentials a registry got, for when it refuses them."""
        if credential := self.find(registry):
            return f"They came from {credential.origin}."
        files = " or ".join(map(str, self.files))
        return f'There is no [npmAuth."{public(registry)}"] table with a token in {files}.'


def _key(url: str) -> str:
    """Scheme and host ignore case; the path does not."""
    return re.sub(r"^\w+://[^/]*", lambda match: match[0].lower(), public(url.strip())).rstrip("/")


def _config_files() -> list[Path]:
    """The files to look in; the first has the last word."""
    user, machine = [Path.home() / ".upmconfig.toml"], [Path("/etc/upmconfig.toml")]
    if sys.platform == "win32":
        shared = Path(os.environ.get("ALLUSERSPROFILE", "C:/ProgramData"), "Unity", "config")
        user.append(shared / "ServiceAccounts" / ".upmconfig.toml")
        machine = [shared / "upmconfig.toml"]
    files = []
    for variable, usual in (("UPM_USER_CONFIG_FILE", user), ("UPM_GLOBAL_CONFIG_FILE", machine)):
        files += [Path(chosen)] if (chosen := os.environ.get(variable)) else usual
    return files


def _auth_tables(file: Path) -> dict[str, Any]:
    if not is_readable(file):
        return {}
    text = read_text(file)
    try:
        tables = parse_toml(text, file).get("npmAuth", {})
    except InputError as error:
        # The parser's own words, which follow a colon, can quote the file and so a secret.
        raise InputError(error.message.partition(":")[0], file=file, line=error.line) from None
    if not isinstance(tables, dict):
        raise InputError('npmAuth must hold tables such as [npmAuth."https://host"]', file=file)
    return tables
