"""What an address in a manifest or lock gives away: a credential, or a host others cannot reach."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

_URL = re.compile(
    r"""(?<![a-z+])(?P<scheme>[a-z+]{1,16}://)
    (?:(?P<user>[^/\s"]*|[^/\s":@]*:(?!\d*/)[^\s"@?\#]*)@)?
    (?P<rest>[^\s"?\#]*)(?:\?(?P<query>[^\s"\#]*))?""",
    re.IGNORECASE | re.VERBOSE,
)
# In user:password@host:path, which has no scheme.
_SCP_PASSWORD = re.compile(r"""(?<=\w):[^\s"@:/]{1,200}(?=@[\w.-]+:)""")
_SECRET_KEY = re.compile(
    r"(?:^|&)[\w-]*(?:token|key|secret|password|auth|sig|signature)=[^&]", re.I
)
_TOKEN = re.compile(r"gh[pousr]_|github_pat_|glpat-|(?=.*\d)[\w-]{20,}$")
_PRIVATE_LABELS = frozenset({"internal", "intranet", "corp"})
_PRIVATE_DOMAINS = (".local", ".lan", ".localdomain", ".home.arpa")


def public(text: str) -> str:
    """``text`` with nothing in its URLs that could be a secret.

    Unlike ``redact`` it keeps what a git address needs: ``git@``, ``?path=`` and the revision.
    """
    return _URL.sub(_public_url, text) if "://" in text else _SCP_PASSWORD.sub("", text)


def _public_url(url: re.Match[str]) -> str:
    user = f"{url['user']}@" if url["user"] and _is_account(url) else ""
    query = "&".join(pair for pair in (url["query"] or "").split("&") if pair.startswith("path="))
    return f"{url['scheme']}{user}{url['rest']}" + (f"?{query}" if query else "")


def _is_account(url: re.Match[str]) -> bool:
    """Whether the user is known to be just a name: an SSH login, or the repository's owner."""
    user = url["user"]
    return ":" not in user and ("ssh" in url["scheme"] or user in ("git", *url["rest"].split("/")))


def exposure(text: str) -> Literal["error", "warning"] | None:
    """How surely the URLs in ``text`` hold a credential: a lone user name may be a token."""
    urls = list(_URL.finditer(text))
    users = [url["user"] for url in urls if url["user"] and not _is_account(url)]
    users = [user for user in users if not re.search(r"\$\{\w+\}$", user)]
    if "://" not in text and _SCP_PASSWORD.search(text):
        return "error"
    if any(":" in user or _TOKEN.match(user) for user in users):
        return "error"
    if any(_SECRET_KEY.search(url["query"] or "") for url in urls):
        return "error"
    return "warning" if users else None


def host_of(address: str) -> str:
    """The host of a URL or of ``user@host:path``; empty if there is none."""
    address = public(address)
    try:
        parts = urlsplit(address if "://" in address else f"//{address.partition(':')[0]}")
        return (parts.hostname or "").rstrip(".")
    except ValueError:
        return ""


def reach(host: str) -> Literal["loopback", "internal", "public"]:
    """From where a host can be reached, as far as its name tells."""
    from ipaddress import ip_address

    try:
        address = ip_address(host)
    except ValueError:
        *labels, last = host.split(".")
        if last == "localhost":
            return "loopback"
        named = _PRIVATE_LABELS.intersection([*labels, last]) or host.endswith(_PRIVATE_DOMAINS)
        return "internal" if named or not labels else "public"
    if address.is_loopback:
        return "loopback"
    return "public" if address.is_global else "internal"


def is_allowed(host: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(host, host_of(pattern.strip())) for pattern in patterns)
