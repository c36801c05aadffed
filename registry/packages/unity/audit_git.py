"""Faults in a project's git dependencies."""

import re
from collections.abc import Iterator

from registry.errors import UnavailableError
from registry.hooks.ecosystems import AuditRequest, Edit, Fault
from registry.packages.addresses import public
from registry.packages.audit_rules import allow_advice, is_insecure
from registry.packages.unity.lock import Lock
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.specifiers import GitAddress
from registry.packages.unity.staleness import git_requests, locked_commit

# Offline, a tag cannot be told from a branch. Tags and commits nearly always hold a digit.
_FIXED_REVISION = re.compile(r"\d|^[a-f]{7,}$")
_BRANCH = re.compile(r"^(?:refs/heads|feat(?:ure)?|(?:bug|hot)?fix|dev(?:elop)?)/|\.x$")


def git_faults(manifest: Manifest, lock: Lock | None, request: AuditRequest) -> Iterator[Fault]:
    fault = manifest.document.fault
    for name, text in git_requests(manifest, {}).items():
        keys, address = ("dependencies", name), GitAddress.parse(text)
        entry = locked_commit(lock.entries.get(name), text) if lock else None
        if is_insecure(address.url, request.allowed_hosts):
            message, fix = f"{name} is fetched without encryption", allow_advice(address.url)
            yield fault("insecure-url", keys, message, f"Use https or ssh. {fix}", "warning")
        if _BRANCH.search(address.revision) or not _FIXED_REVISION.search(address.revision):
            branch = (
                f"follows the branch {address.revision}" if address.revision else "has no revision"
            )
            message = f"{name} {branch}, so without the lock it gets whatever is newest"
            fix = "End the URL with # and a tag or commit."
            edits: tuple[Edit, ...] = ()
            if lock and entry:
                fix = f"Pin it to the locked commit, #{entry.hash}."
                edits = _pin(manifest, lock, name, f"{text.partition('#')[0]}#{entry.hash}")
            yield fault("floating-git", keys, message, fix, "warning", edits)
        if request.online and lock and entry:
            yield from _reachability(lock, name, text, str(entry.hash))


def _pin(manifest: Manifest, lock: Lock, name: str, pinned: str) -> tuple[Edit, ...]:
    """The lock repeats the manifest's text, so both change or neither does."""
    edits = manifest.document.replacing(("dependencies", name), pinned)
    edits += lock.document.replacing(("dependencies", name, "version"), public(pinned))
    return edits if len(edits) == 2 and not (manifest.document.faults or lock.faults) else ()


def _reachability(lock: Lock, name: str, text: str, commit: str) -> Iterator[Fault]:
    from registry.packages.unity.git import has_commit

    keys = ("dependencies", name, "hash")
    try:
        if not has_commit(text, commit):
            message = f"{name} is locked at {commit}, which is on no branch or tag any more"
            fix = "Run `registry resolve --upgrade`, or name a revision that exists."
            yield lock.document.fault("unreachable-commit", keys, message, fix)
    except UnavailableError as error:
        message = f"the commit of {name} could not be checked: {error.message}"
        yield lock.document.fault("unreachable-commit", keys, message, error.hint or "Try again.")
