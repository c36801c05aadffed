"""What may stand beside a package's name: a version, a path or a git address."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote

from registry.packages.unity import versions

NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,213}", re.ASCII)
NAME_FIX = "Use lower-case letters, digits, dots, - and _, as in com.company.package."
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
TARBALLS = (".tgz", ".tar.gz")
_GIT_URL = re.compile(r"(?:https?|ssh|git)://[^/]+/.*|file://.+|[\w.-]+@[\w.-]+:.+", re.IGNORECASE)
_NEEDS_MARK = re.compile(r"(?:https?|ssh)://", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_OPTION = re.compile(r"(?:[a-z]+://)?(?:[^/]*@)?\[?-", re.IGNORECASE)


@dataclass(frozen=True)
class GitAddress:
    url: str
    folder: str
    revision: str

    @classmethod
    def parse(cls, text: str) -> "GitAddress":
        rest, _, revision = text.removeprefix("git+").partition("#")
        url, _, query = rest.partition("?")
        folder = parse_qs(query.replace("+", "%2B")).get("path", [""])[0].replace("\\", "/")
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        return cls(url, "/".join(parts), revision)


def source_of(text: str) -> str:
    """Return the ``source`` that a lock gives to a valid specifier, unless it names a built-in."""
    address = re.split("[?#]", text)[0].rstrip("/")
    if text.startswith("file:") and not (text.startswith("file://") and address.endswith(".git")):
        return "local-tarball" if text.lower().endswith(TARBALLS) else "local"
    return "git" if ":" in text or address.endswith(".git") else "registry"


def flaw(text: str) -> tuple[str, str, str] | None:
    """Return the rule that a specifier breaks, the cause and the fix, or None if it is valid."""
    if _CONTROL.search(text):
        return "invalid-version", "it holds a control character", "Write paths with /, not \\."
    source = source_of(text)
    if source == "git" or text.startswith("-"):
        cause = _git_flaw(text)
        fix = "Write it as https://host/repository.git?path=/folder#revision."
        return ("invalid-git-url", cause, fix) if cause else None
    if source != "registry" or versions.parse(text):
        return None
    fix = "Write the lowest version that will do, such as 1.2.3."
    if re.search(r"^[\^~<>=*]|\|\|| - |^\d+(\.\d+)?(\.[xX*])*$", text.strip()):
        return "version-range", f"Unity takes plain versions, not ranges like {text!r}", fix
    return "invalid-version", f"{text!r} is not a version, a file: path or a git URL", fix


def _git_flaw(text: str) -> str | None:
    address = GitAddress.parse(text)
    if _OPTION.match(unquote(address.url)) or address.revision.startswith("-"):
        return "a git URL, host or revision may not start with a dash"
    if not _GIT_URL.fullmatch(address.url) or address.url.lower().endswith(TARBALLS):
        return "it is not an https, ssh, git or file address of a git repository"
    if text.lower().startswith("git+git://"):
        return "Unity does not take git+ before a git:// address"
    is_marked = text.startswith("git+") or address.url.rstrip("/").endswith(".git")
    if _NEEDS_MARK.match(address.url) and not is_marked:
        return "Unity takes an address for git only if it ends in .git or starts with git+"
    if "?path=" in address.revision:
        return "?path= must come before #revision"
    if re.search(r"^\+|[\s:^~*?\[\\]|\.\.|@\{", address.revision):
        return "the revision is not a branch, tag or commit"
    if ".." in address.folder.split("/") or _CONTROL.search(address.folder):
        return "?path= must name a folder inside the repository"
    return None


def is_absolute(text: str) -> bool:
    """Return True if a ``file:`` specifier is absolute on any system."""
    return bool(re.match(r"(?:git\+)?file:(?:[/\\]|~[/\\]|[A-Za-z]:)", text))


def local_path(packages: Path, text: str) -> Path:
    """Return the path that a ``file:`` specifier points to, from the project's Packages folder."""
    path = text.removeprefix("file:").replace("\\", "/")
    return packages / re.sub(r"^/+(?=[A-Za-z]:)|^//(?=/)", "", path)
