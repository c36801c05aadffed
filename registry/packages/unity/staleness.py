"""Check whether a lock still fits its project, without using the network."""

from collections.abc import Iterator

from registry.packages.addresses import public
from registry.packages.unity.catalog import Catalog
from registry.packages.unity.editor import Editor
from registry.packages.unity.lock import Entries, Entry
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.selection import Selection
from registry.packages.unity.specifiers import COMMIT, GitAddress, source_of


def git_requests(manifest: Manifest, on_disk: Entries) -> dict[str, str]:
    requests = manifest.requests.items()
    return {
        name: text for name, text in requests if name not in on_disk and source_of(text) == "git"
    }


def locked_commit(entry: Entry | None, text: str) -> Entry | None:
    """Return the entry if it holds a commit for exactly this specifier."""
    if not (entry and entry.hash and entry.version == public(text)):
        return None
    revision = GitAddress.parse(text).revision.lower()
    if COMMIT.fullmatch(revision) and revision != entry.hash:
        return None
    return entry


def select_from_lock(
    manifest: Manifest, on_disk: Entries, editor: Editor, locked: Entries
) -> Selection:
    supplied = dict(on_disk)
    for name, text in git_requests(manifest, on_disk).items():
        needs = locked[name].dependencies if name in locked else {}
        unfetched = Entry(public(text), "git", needs, hash="")
        supplied[name] = locked_commit(locked.get(name), text) or unfetched
    return Selection(manifest, supplied, editor, Catalog(manifest, editor, locked))


def staleness(selection: Selection, locked: Entries) -> dict[str, str]:
    """Return the reasons why the lock is out of date, by package."""
    wanted = selection.measured()
    reasons = {}
    for name in sorted({*wanted, *locked}):
        if name not in wanted:
            reasons[name] = f"nothing asks for {name}, which the lock has"
        elif reason := next(_reasons(name, wanted[name], locked.get(name), selection), None):
            reasons[name] = reason
    # Any other change can move depths, so report depths only if nothing else changed.
    return reasons or {
        name: f"{name} is at depth {entry.depth} and the lock has {locked[name].depth}"
        for name, entry in wanted.items()
        if entry.depth != locked[name].depth
    }


def _reasons(name: str, new: Entry, old: Entry | None, selection: Selection) -> Iterator[str]:
    if old is None or old.version != new.version:
        verb = {"embedded": "the project embeds", "builtin": "the Editor ships"}.get(new.source)
        wish = verb or f"{selection.asker(name)} asks for"
        held = f"has {old.version}" if old else "lacks it"
        yield f"{wish} {name} {new.version} and the lock {held}"
    elif old.source != new.source:
        yield f"the source of {name} is {new.source} and the lock has {old.source}"
    elif old.url != new.url:
        yield f"{name} comes from {new.url} and the lock has {old.url or 'no registry'}"
    elif old.hash != new.hash:
        commit = "another commit than the manifest" if old.hash else "no commit"
        yield f"the lock has {commit} for {name}"
    elif old.dependencies != new.dependencies:
        changed = {key for key, _ in old.dependencies.items() ^ new.dependencies.items()}
        yield f"what {name} asks of {', '.join(sorted(changed))} is not what the lock says"
    elif name in selection.unknown:
        yield f"{name} is locked at {new.version}, which is not a version"
