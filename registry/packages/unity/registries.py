"""Package metadata from npm-style registries. No package is ever downloaded."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from registry.errors import UnavailableError
from registry.packages.addresses import public
from registry.packages.http import AuthenticationError, Client, Page, UnreachableError
from registry.packages.unity.lock import public_requests
from registry.packages.unity.specifiers import NAME
from registry.packages.unity.upmconfig import UpmConfig
from registry.packages.unity.versions import EditorVersion, oldest_editor
from registry.support.parsing import load_json
from registry.support.urls import mirrored

_ACCEPT = "application/json"


class Registries:
    """A client for registries. Threads may share it if each asks about a different package."""

    def __init__(
        self, client: Client, config: UpmConfig, mirrors: Mapping[str, str], *, refresh: bool
    ) -> None:
        self._client = client
        self._mirrors = mirrors
        self._refresh = refresh
        self._config = config
        self._cached: dict[str, dict[str, Any]] = {}
        self._fetched: dict[str, dict[str, Any] | UnavailableError] = {}
        self._silent: dict[str, UnavailableError] = {}
        """Registries that timed out or the like, and are not waited for again."""
        self.oldest_editors: dict[tuple[str, str], EditorVersion] = {}
        """The oldest Editor that each fetched version allows, by package name and version."""

    def dependencies(self, registry: str, name: str, version: str) -> dict[str, str] | None:
        """Return a version's dependencies, or None if it is not published."""
        # A published version never changes, so a cached copy that lists it is as good as new.
        versions = {} if self._refresh else self._from_cache(registry, name)
        if version not in versions:
            versions = self.versions(registry, name)
        if version not in versions:
            return None
        facts = versions[version]
        needs = (facts.get("dependencies") or {}) if isinstance(facts, dict) else None
        if not isinstance(needs, dict) or not all(
            NAME.fullmatch(key) and isinstance(value, str) for key, value in needs.items()
        ):
            raise UnavailableError(
                f"{public(registry)} lists dependencies for {name} {version} that Unity cannot use"
            )
        if oldest := oldest_editor(facts):
            self.oldest_editors[name, version] = oldest
        return public_requests(needs)

    def versions(self, registry: str, name: str) -> dict[str, Any]:
        """Return the versions that are published now, or none if the registry lacks the package."""
        if name not in self._fetched:
            if earlier := self._silent.get(registry):
                message = f"{public(registry)} is not answering: {earlier}"
                raise UnavailableError(message, hint=earlier.hint)
            try:
                self._fetched[name] = self._fetch(self._client, registry, name)
            except UnavailableError as error:
                self._fetched[name] = error
                if isinstance(error, UnreachableError):
                    self._silent[registry] = error
        outcome = self._fetched[name]
        if isinstance(outcome, UnavailableError):
            raise outcome
        return outcome

    def _from_cache(self, registry: str, name: str) -> dict[str, Any]:
        if name not in self._cached:
            self._cached[name] = {}
            with suppress(UnavailableError):
                self._cached[name] = self._fetch(Client(offline=True), registry, name)
        return self._cached[name]

    def _fetch(self, client: Client, registry: str, name: str) -> dict[str, Any]:
        # Credentials are looked up after mirroring, so a mirror never gets the original's.
        base = mirrored(registry, self._mirrors).rstrip("/")
        credential = self._config.find(base)
        header = credential.header if credential else None
        url = f"{base}/{quote(name, safe='')}"
        try:
            page = client.get(
                url, accept=_ACCEPT, authorization=header, check=lambda page: _versions(page, url)
            )
        except AuthenticationError as error:
            error.hint = f"{error.hint} {self._config.explain(base)}"
            raise
        return {} if page is None else _versions(page, url)


def _versions(page: Page, url: str) -> dict[str, Any]:
    with suppress(ValueError):
        document = load_json(page.body)
        if isinstance(document, dict) and isinstance(document.get("versions"), dict):
            return dict(document["versions"])
        times = document.get("time") if isinstance(document, dict) else None
        if isinstance(times, dict) and "unpublished" in times:
            return {}
    html = "html" in page.content_type or page.body.lstrip().startswith(b"<")
    raise UnavailableError(
        f"{public(url)} answered with {'HTML' if html else 'something else'}, "
        "not a package's versions in JSON",
        hint="Check the registry's address. A login page or a proxy may be answering for it.",
    )
