"""Faults in a project's git dependencies."""

import re
from collections.abc import Iterator

from registry.errors import UnavailableError
from registry.hooks.ecosystems import AuditRequest, Edit
from registry.packages.addresses import public
from registry.packages.audit_rules import Unknown, allow_advice, is_insecure
from registry.packages.unity.lock import Lock
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.specifiers import GitAddress
from registry.packages.unity.staleness import git_requests, locked_commit
from registry.support.findings import Finding

# Offline, only its name tells a tag from a branch. ML-Agents tags its releases as release_21.
_FIXED = re.compile(r"^refs/tags/|\d\.\d+\.\d|^(?:[a-f\d]{7,}|v\d+(?:\.\d+)?|release_\d+)$", re.I)
_BRANCH = re.compile(r"^(?:refs/heads|feat(?:ure)?|(?:bug|hot)?fix|dev(?:elop)?|release)/|\.x$")


def git_findings(manifest: Manifest, lock: Lock | None, request: AuditRequest) -> Iterator[Finding]:
    finding = manifest.document.finding
    for name, text in git_requests(manifest, {}).items():
        keys, address = ("dependencies", name), GitAddress.parse(text)
        entry = locked_commit(lock.entries.get(name), text) if lock else None
        if is_insecure(address.url, request.allowed_hosts):
            message, fix = f"{name} is fetched without encryption", allow_advice(address.url)
            yield finding("insecure-url", keys, message, f"Use https or ssh. {fix}", "warning")
        floating = _floating(address, online=False)
        if request.online:
            try:
                floating = _floating(address, online=True)
                if lock and entry:
                    yield from _reachability(lock, name, text, str(entry.hash))
            except UnavailableError as error:
                message = f"{name} could not be checked: {error.message}"
                fix = error.hint or "Try again."
                yield Unknown(**vars(finding("unreachable-commit", keys, message, fix, "warning")))
        if floating:
            message = f"{name} {floating}, so without the lock it gets whatever is newest"
            fix = "End the URL with # and a tag or commit."
            edits: tuple[Edit, ...] = ()
            if lock and entry:
                fix = f"Pin it to the locked commit, #{entry.hash}."
                edits = _pin(manifest, lock, name, f"{text.partition('#')[0]}#{entry.hash}")
            yield finding("floating-git", keys, message, fix, "warning", edits)


def _floating(address: GitAddress, *, online: bool) -> str:
    """Say how an address follows its repository, or return "" if it names a tag or a commit."""
    revision = address.revision
    if revision in ("", "HEAD"):
        return "has no revision"
    if online:
        from registry.packages.unity.git import is_branch

        return f"follows the branch {revision}" if is_branch(address) else ""
    if _BRANCH.search(revision) or not _FIXED.search(revision):
        return f"follows {revision}, which looks like a branch"
    return ""


def _pin(manifest: Manifest, lock: Lock, name: str, pinned: str) -> tuple[Edit, ...]:
    """The lock repeats the manifest's text, so both change or neither does."""
    edits = manifest.document.replacing(("dependencies", name), pinned)
    edits += lock.document.replacing(("dependencies", name, "version"), public(pinned))
    return edits if len(edits) == 2 and not (manifest.document.findings or lock.findings) else ()


def _reachability(lock: Lock, name: str, text: str, commit: str) -> Iterator[Finding]:
    from registry.packages.unity.git import has_commit

    if not has_commit(text, commit):
        keys = ("dependencies", name, "hash")
        message = f"{name} is locked at {commit}, which is on no branch or tag any more"
        fix = "Run `registry resolve --upgrade`, or name a revision that exists."
        yield lock.document.finding("unreachable-commit", keys, message, fix)
