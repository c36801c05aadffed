"""Audit rules that every ecosystem has."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from registry.errors import RegistryError
from registry.packages.addresses import exposure, host_of, is_allowed, reach
from registry.support.findings import Finding

RULES = {
    "unreadable-file": "A file is not text, is too large or cannot be opened",
    "merge-conflict": "A file holds merge-conflict markers",
    "credentials-in-url": "A URL holds a password or token",
    "insecure-url": "Packages are fetched without encryption",
    "internal-registry": "Packages come from a host that outsiders cannot reach",
    "absolute-path": "A path exists only on one person's machine",
    "missing-path": "A path leads to nothing",
    "missing-lock": "A project has no lock",
    "invalid-lock": "A lock is damaged",
    "stale-lock": "A lock disagrees with its project",
}
RESOLVE = "Run `registry resolve`."


class Unknown(Finding):
    """A question that could not be answered, so that the audit neither passes nor fails."""


def error_finding(rule: str, error: RegistryError, file: Path) -> Finding:
    """Turn an error into a finding. ``file`` is used if the error names none."""
    fix = error.hint or "Correct it."
    return Finding(rule, "error", error.file or str(file), error.line, error.message, fix)


def credential_findings(file: Path, text: str, proper_place: str) -> Iterator[Finding]:
    """From the raw text, so that a file which does not parse is still searched."""
    for number, line in enumerate(text.replace("\\/", "/").split("\n"), 1):
        if severity := "://" in line and exposure(line):
            what = "credentials" if severity == "error" else "a user name or token"
            fix = f"Revoke any secret, take it out of the URL and keep it in {proper_place}."
            message = f"a URL holds {what}"
            yield Finding("credentials-in-url", severity, str(file), number, message, fix)


def is_internal(url: str, allowed: Sequence[str]) -> bool:
    host = host_of(url)
    return bool(host) and reach(host) != "public" and not is_allowed(host, allowed)


def is_insecure(url: str, allowed: Sequence[str]) -> bool:
    host = host_of(url)
    plain = url.lower().removeprefix("git+").startswith(("http://", "git://"))
    return plain and reach(host) != "loopback" and not is_allowed(host, allowed)


def allow_advice(url: str) -> str:
    return f"If it is meant, add {host_of(url)} to allow-hosts under [audit] in registry.toml."
