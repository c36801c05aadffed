"""Look up a server's credentials where uv does: in netrc, in its own store and in the keyring."""

import base64
import io
import json
import netrc
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from registry.errors import RegistryError
from registry.packages import uv
from registry.support import processes
from registry.support.files import read_text

_KEYRING_SECONDS = 60


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def lone_user(authorization: str) -> str | None:
    """Return the user's name from a header that has no password."""
    with suppress(ValueError):
        user, _, password = base64.b64decode(authorization.removeprefix("Basic ")).partition(b":")
        if authorization.startswith("Basic ") and not password:
            return user.decode()
    return None


def netrc_credentials(url: str) -> tuple[str, str] | None:
    for name in [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]:
        with suppress(RegistryError, netrc.NetrcParseError):
            # Given the path, netrc would fail on a byte-order mark.
            entries = netrc.netrc(os.devnull)
            text = io.StringIO(read_text(Path(name).expanduser()))
            entries._parse(name, text, False)  # type: ignore[attr-defined]
            entry = entries.authenticators(urlsplit(url).hostname or "")
            if entry:
                return entry[0], entry[2]
    return None


def stored_authorization(url: str, user: str | None, *, keyring: bool) -> str | None:
    """Return a header for a server that refused us. This starts programs, so it is slow."""
    found = netrc_credentials(url)
    if found and user in (None, found[0]):
        return basic_authorization(*found)
    return _from_uv(url, user) or (_from_keyring(url, user) if keyring else None)


def _from_uv(url: str, user: str | None) -> str | None:
    """Ask uv for what ``uv auth login`` saved."""
    if user:
        url = url.replace("://", f"://{quote(user, safe='')}@", 1)
    command = "auth", "helper", "--protocol=bazel", "get", "--preview-features=auth-helper"
    with suppress(RegistryError, ValueError, LookupError):
        answer = uv.as_configured(*command, "--no-config", stdin=json.dumps({"uri": url}))
        return str(json.loads(answer)["headers"]["Authorization"][0])
    return None


def _from_keyring(url: str, user: str | None) -> str | None:
    """Ask the ``keyring`` command about a project's index, its page and its host, as uv does."""
    program, parts = shutil.which("keyring"), urlsplit(url)
    if program is None:
        return None
    index = url.rstrip("/").rpartition("/")[0]
    for service in (index, f"{index}/", url, parts.netloc, f"{parts.scheme}://{parts.netloc}"):
        whom = [user] if user else ["--mode", "creds"]
        with suppress(OSError, subprocess.TimeoutExpired):
            done = processes.run([program, "get", service, *whom], timeout=_KEYRING_SECONDS)
            lines = done.stdout.splitlines()
            if user:
                lines.insert(0, user)
            if done.returncode == 0 and len(lines) >= 2:
                return basic_authorization(lines[0], lines[1])
    return None
