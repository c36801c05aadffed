"""Faults in where a project's packages come from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from registry.packages.addresses import host_of, is_allowed, reach
from registry.packages.audit_rules import allow_advice, is_insecure, is_internal
from registry.packages.unity.editor import OWN_REGISTRIES, UNITY
from registry.packages.unity.jsonfile import Document, Keys
from registry.packages.unity.lock import Lock
from registry.packages.unity.manifest import Manifest, ScopedRegistry
from registry.support.findings import Finding, Severity

_RETIRED = {
    "unitynuget-registry.azurewebsites.net": "Use https://unitynuget-registry.openupm.com.",
    "unityregistry-pa.googleapis.com": "Use the tarballs that Google publishes.",
    "staging-packages.unity.com": "Use Unity's default registry.",
}
_OWN_HOSTS = frozenset(map(host_of, OWN_REGISTRIES))
_TOP_LEVEL_DOMAINS = frozenset({"com", "org", "net", "io", "co", "dev", "app", "jp", "de", "me"})


def manifest_findings(
    manifest: Manifest, names: set[str], allowed: Sequence[str]
) -> Iterator[Finding]:
    """``names`` are the project's packages: a bad registry that none comes from is a warning."""
    document = manifest.document
    if (url := manifest.registry) and url not in OWN_REGISTRIES:
        subject = "the default registry is replaced by"
        findings = list(_host_findings(document, ("registry",), url, subject, allowed))
        yield from findings
        if not findings and not is_allowed(host_of(url), allowed):
            fix = f"Use a scoped registry for your own packages. {allow_advice(url)}"
            message = f"{subject} {url}"
            yield document.finding("registry-override", ("registry",), message, fix, "warning")
    used = {manifest.scoped_registry(name) for name in names}
    for scoped in manifest.scoped_registries:
        keys, url = ("scopedRegistries", scoped.index, "url"), scoped.url
        subject = "a scoped registry points to"
        yield from _host_findings(document, keys, url, subject, allowed, used=scoped in used)
        yield from _scope_findings(manifest, scoped, allowed)


def lock_findings(lock: Lock, allowed: Sequence[str]) -> Iterator[Finding]:
    """One fault for each registry, however many entries name it."""
    by_url = defaultdict(list)
    for name, entry in lock.entries.items():
        if entry.url:
            by_url[entry.url].append(name)
    for url, names in by_url.items():
        subject = f"{len(names)} entries name" if names[1:] else f"{names[0]} names"
        for finding in _host_findings(
            lock.document, ("dependencies", names[0], "url"), url, subject, allowed
        ):
            if finding.rule != "insecure-url":
                yield finding


def _host_findings(
    document: Document,
    keys: Keys,
    url: str,
    subject: str,
    allowed: Sequence[str],
    *,
    used: bool = True,
) -> Iterator[Finding]:
    host = host_of(url)
    if host in _RETIRED and not is_allowed(host, allowed):
        message = f"{subject} a registry that has been shut down, {host}"
        severity: Severity = "error" if used else "warning"
        yield document.finding("retired-registry", keys, message, _RETIRED[host], severity)
    elif is_internal(url, allowed):
        message = f"{subject} an internal registry, {host}, which outsiders cannot reach"
        fix = f"Use a registry that everyone can reach, then resolve again. {allow_advice(url)}"
        severity = "error" if used and reach(host) != "loopback" else "warning"
        yield document.finding("internal-registry", keys, message, fix, severity)
    if is_insecure(url, allowed):
        message, fix = f"{subject} {url}, which is not encrypted", f"Use https. {allow_advice(url)}"
        yield document.finding("insecure-url", keys, message, fix, "warning")


def _scope_findings(
    manifest: Manifest, scoped: ScopedRegistry, allowed: Sequence[str]
) -> Iterator[Finding]:
    host = host_of(scoped.url)
    trusted = host in _OWN_HOSTS or host.endswith(".unity3d.com") or is_allowed(host, allowed)
    others = {s: r for r in manifest.scoped_registries if r.url != scoped.url for s in r.scopes}
    for position, scope in enumerate(scoped.scopes):
        rule, fix = "broad-scope", "List the packages that you want from it by their full names."
        inner = [other for other in others if other.startswith(f"{scope}.")]
        if scope in others and others[scope].index < scoped.index:
            rule, fix = "duplicate-scope", "Keep it in one registry."
            message = f"the scope {scope} also belongs to {others[scope].url}"
        elif trusted:
            continue
        elif UNITY.startswith(f"{scope}.") or scope.startswith(UNITY):
            rule = "scope-captures-unity"
            message = f"the scope {scope} sends Unity's own packages to a third party, {host}"
        elif reach(host) != "public":
            continue
        elif scope in _TOP_LEVEL_DOMAINS:
            message = f"the scope {scope} lets anyone who publishes to {host} supply such names"
        elif inner and host.endswith(".openupm.com"):
            message = f"the scope {scope} on the public {host} surrounds {inner[0]}, kept elsewhere"
        else:
            continue
        keys = ("scopedRegistries", scoped.index, "scopes", position)
        yield manifest.document.finding(rule, keys, message, fix, "warning")
