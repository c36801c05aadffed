"""Choose a version and a depth for every package, by the Editor's rules.

A request is a minimum and the highest wins. Only the chosen versions' requests count for that,
but depth is measured through every version that anyone asked for.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from registry.errors import ConflictError, RegistryError, UnavailableError
from registry.packages.addresses import public
from registry.packages.unity.catalog import Catalog, Node
from registry.packages.unity.editor import Editor
from registry.packages.unity.lock import Entries, Entry
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.versions import parse, rank

THE_MANIFEST = "the manifest"


class Selection:
    """The chosen versions. ``entries`` is the lock, if no version is listed in ``unknown``."""

    def __init__(self, manifest: Manifest, supplied: Entries, editor: Editor, catalog: Catalog):
        self._manifest, self._supplied = manifest, supplied
        self._editor, self._catalog = editor, catalog
        self._roots = dict(manifest.requests)
        self._roots |= {name: entry.version for name, entry in supplied.items()}
        self._chosen = {
            name: entry.version
            for name, entry in catalog.locked.items()
            if entry.source == "registry"
        }
        self._requests: dict[str, dict[str, str]] = {}
        self._parents: dict[str, str] = {}
        self.entries: dict[str, Entry] = {}
        self.unknown: list[str] = []
        self.unlifted: dict[str, str] = {}
        """Minimum versions that were passed over, because the registry lacks them."""
        self.unread: list[Node] = []
        """Superseded versions that could not be fetched, and so may hide a shorter path."""
        self._settle()

    def asker(self, name: str) -> str:
        """Return who decided a package's version: another package, or the manifest."""
        requests = self._requests.get(name)
        if not requests or self._roots.get(name) == self.entries[name].version:
            return THE_MANIFEST
        return max(requests, key=lambda asker: rank(requests[asker]))

    def chain(self, name: str, asker: str) -> str:
        """Describe who asked for what, from the manifest down to ``name``."""
        steps = []
        while asker != THE_MANIFEST:
            steps.append(f"{asker} asks for {name} {self._requests[name][asker]}")
            name, asker = asker, self._parents[asker]
        if name in self._supplied and self._supplied[name].source == "embedded":
            steps.append(f"the project embeds {name}")
        else:
            steps.append(f"{THE_MANIFEST} asks for {name} {public(self._roots[name])}")
        return "".join(f"\n  {step}" for step in reversed(steps))

    def origin(self, name: str) -> str:
        """Describe the shortest chain of requests that leads to a package."""
        return self.chain(name, self._parents[name])

    def _settle(self) -> None:
        """Walk the graph with the versions of the last walk, until they stay the same."""
        history: list[dict[str, str]] = []
        while True:
            self._walk()
            chosen = {name: self._choose(name) for name in self.entries if not self._fixed(name)}
            changed = [name for name in chosen if self.entries[name].version != chosen[name]]
            if changed:
                if chosen in history:
                    first = min(changed)
                    raise ConflictError(
                        f"a cycle among dependencies leaves no stable version of {first}"
                        + self.chain(first, self.asker(first)),
                        hint="Ask for the version that you want in the manifest.",
                    )
                history.append(chosen)
                self._chosen = chosen
            elif not self._editor.installed and self._drop_unpublished_minimums():
                history, self._chosen = [], {}
            else:
                return

    def _walk(self) -> None:
        self._requests, self.entries, self.unknown = defaultdict(dict), {}, []
        self._parents = dict.fromkeys(self._roots, THE_MANIFEST)
        level = list(self._roots)
        while level:
            fetched = [name for name in level if not self._fixed(name)]
            asked = []
            for name in fetched:
                for request in self._requests[name].values():
                    asked.append((name, self._lift(name, request)))
            self._catalog.prefetch_answers((name, text) for name, text in asked if parse(text))
            versions = {name: self._chosen.get(name) or self._choose(name) for name in fetched}
            self._catalog.prefetch(versions.items())
            following = []
            for name in level:
                entry = self.entries[name] = self._fixed(name) or self._fetch(name, versions[name])
                for child, request in entry.dependencies.items():
                    self._requests[child][name] = request
                    if child not in self._parents:
                        self._parents[child] = name
                        following.append(child)
            level = following

    def _fixed(self, name: str) -> Entry | None:
        """Return the entry of a supplied or built-in package, which no request can change."""
        if name in self._supplied:
            return self._supplied[name]
        if self._manifest.overrides_builtin(name):
            return None
        return self._editor.fact(name).builtin

    def _fetch(self, name: str, version: str) -> Entry:
        with self._blaming(name):
            needs = self._catalog.dependencies(name, version) if parse(version) else None
        if needs is None:
            self.unknown.append(name)
            # The locked version's requests stand in, so that one change is reported as one.
            needs = self._catalog.locked.get(name, Entry("", "")).dependencies
        return Entry(version, "registry", needs, url=public(self._catalog.registry(name)))

    def _choose(self, name: str) -> str:
        requests = list(self._requests[name].values())
        plain = [request for request in requests if parse(request)]
        if direct := self._roots.get(name):
            is_highest = all(rank(request) <= rank(direct) for request in plain)
            if is_highest or name in self._manifest.pinned:
                return direct
        elif len(plain) < len(requests):
            return next(request for request in requests if not parse(request))
        with self._blaming(name):
            return max((self._target(name, request) for request in plain), key=rank)

    def _lift(self, name: str, request: str) -> str:
        """Raise a request to the Editor's minimum version for the package."""
        minimum = None if name in self.unlifted else self._editor.fact(name).minimum
        return max(request, minimum, key=rank) if minimum else request

    def _target(self, name: str, request: str) -> str:
        return self._catalog.answer(name, self._lift(name, request))

    def _drop_unpublished_minimums(self) -> bool:
        """Stop applying the minimums that the registry lacks. Return True if there were any."""
        dropped = False
        for name in self.unknown:
            version = self.entries[name].version
            is_requested = version in (self._roots.get(name), *self._requests[name].values())
            if not is_requested and name not in self.unlifted and self._catalog.published(name):
                self.unlifted[name] = version
                dropped = True
        return dropped

    @contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        """Add the chain of requests for a package to any error that is raised."""
        try:
            yield
        except RegistryError as error:
            message = f"{error}{self.origin(name)}"
            raise type(error)(message, hint=error.hint) from None

    def measured(self) -> dict[str, Entry]:
        """Return the entries with their depths: the shortest path to each chosen version."""
        depths: dict[Node, int] = {}
        unread_depth = None
        level = {self._node(name, text, direct=True) for name, text in self._roots.items()}
        depth = 0
        while level:
            depths |= dict.fromkeys(level, depth)
            depth += 1
            self._catalog.prefetch(node for node in level if not self._fixed(node[0]))
            asked = [self._needs(node) for node in sorted(level)]
            if unread_depth is None and None in asked:
                unread_depth = depth
            level = set()
            for needs in filter(None, asked):
                level.update(self._node(name, request) for name, request in needs.items())
            level -= depths.keys()
        measured = {}
        for name, entry in self.entries.items():
            depth = depths.get((name, entry.version), len(depths))
            # A version that we could not read may be why the Editor found a shorter path.
            old = self._catalog.locked.get(name)
            shortest = unread_depth or depth
            if old and old.version == entry.version and shortest <= old.depth < depth:
                depth = old.depth
            measured[name] = replace(entry, depth=depth)
        return measured

    def _node(self, name: str, request: str, *, direct: bool = False) -> Node:
        if fixed := self._fixed(name):
            return name, fixed.version
        if direct or not parse(request):
            return name, request
        try:
            return name, self._target(name, request)
        except UnavailableError:
            return name, request

    def _needs(self, node: Node) -> Mapping[str, str] | None:
        name, version = node
        entry = self.entries.get(name) or self._fixed(name)
        if entry and entry.version == version:
            return entry.dependencies
        try:
            return self._catalog.dependencies(name, version) if parse(version) else {}
        except UnavailableError:
            self.unread.append(node)
            return None
