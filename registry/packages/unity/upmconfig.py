"""Registry credentials and certificate authorities from Unity's .upmconfig.toml files."""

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


class UpmConfig:
    def __init__(self) -> None:
        self.files = _config_files()
        self.ca_file: Path | None = None
        """The certificate authorities to trust besides the usual ones."""
        self._by_url: dict[str, Credential] = {}
        for file in reversed(self.files):
            settings = _read_settings(file)
            if settings.get("caFile"):
                self.ca_file = file.parent / settings["caFile"]
            for url, table in settings.get("npmAuth", {}).items():
                for key, scheme in (("_auth", "Basic"), ("token", "Bearer")):
                    secret = table.get(key) if isinstance(table, dict) else None
                    if isinstance(secret, str) and secret.strip():
                        origin = f'[npmAuth."{public(url)}"] in {file}'
                        self._by_url[_key(url)] = Credential(f"{scheme} {secret.strip()}", origin)

    def find(self, registry: str) -> Credential | None:
        """Return a registry's credential. As in Unity, it does not apply to addresses below it."""
        return self._by_url.get(_key(registry))

    def explain(self, registry: str) -> str:
        """Say which credentials a registry was sent, for when it refuses them."""
        if credential := self.find(registry):
            return f"They came from {credential.origin}."
        files = " or ".join(map(str, self.files))
        return f'There is no [npmAuth."{public(registry)}"] table with a token in {files}.'


def _key(url: str) -> str:
    """Normalise an address. The scheme and host ignore case, and the path does not."""
    return re.sub(r"^\w+://[^/]*", lambda match: match[0].lower(), public(url.strip())).rstrip("/")


def _config_files() -> list[Path]:
    """Return the files to read. An earlier file overrides a later one."""
    user, machine = [Path.home() / ".upmconfig.toml"], [Path("/etc/upmconfig.toml")]
    if sys.platform == "win32":
        shared = Path(os.environ.get("ALLUSERSPROFILE", "C:/ProgramData"), "Unity", "config")
        user.append(shared / "ServiceAccounts" / ".upmconfig.toml")
        machine = [shared / "upmconfig.toml"]
    files = []
    for variable, usual in (("UPM_USER_CONFIG_FILE", user), ("UPM_GLOBAL_CONFIG_FILE", machine)):
        chosen = os.environ.get(variable)
        files += [Path(chosen)] if chosen else usual
    return files


def _read_settings(file: Path) -> dict[str, Any]:
    if not is_readable(file):
        return {}
    text = read_text(file)
    try:
        settings = parse_toml(text, file)
    except InputError as error:
        # The parser's own words, which follow a colon, can quote the file and so a secret.
        raise InputError(error.message.partition(":")[0], file=file, line=error.line) from None
    if not isinstance(settings.get("npmAuth", {}), dict):
        raise InputError('npmAuth must hold tables such as [npmAuth."https://host"]', file=file)
    ca_file = settings.get("caFile", "")
    if not (isinstance(ca_file, str) and ca_file.isprintable()):
        hint = "Give the path of a PEM file, with / or \\\\ between its folders."
        raise InputError("caFile is not a path", file=file, hint=hint)
    return settings
