"""Faults in registry.toml and registry.lock."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from registry.errors import ConflictError, InputError
from registry.hooks.ecosystems import AuditRequest
from registry.packages import audit_rules as shared
from registry.packages.addresses import host_of
from registry.project.lock import Lock, lock_path, parse_lock
from registry.project.manifest import Manifest, parse_manifest
from registry.project.packaged import locate_model
from registry.project.project import is_current, requests_of
from registry.support.files import read_text
from registry.support.findings import Finding
from registry.support.toml import line_of

_CREDENTIALS = "REGISTRY_INDEX_<ALIAS>_USERNAME and _PASSWORD, or netrc"
_ABSOLUTE = re.compile(r"/|~/|[A-Za-z]:")


def audit(request: AuditRequest) -> Iterator[Finding]:
    for folder in dict.fromkeys(file.parent for file in request.files):
        yield from _audit_project(folder / "registry.toml", request.allowed_hosts)


def _audit_project(file: Path, allowed: Sequence[str]) -> Iterator[Finding]:
    texts, manifest, lock = {}, None, None
    for path in filter(Path.exists, (file, lock_path(file))):
        try:
            texts[path] = read_text(path)
            yield from shared.credential_findings(path, texts[path], _CREDENTIALS)
            if path != file:
                lock = parse_lock(texts[path], path)
            elif isinstance(checked := parse_manifest(texts[path], path), list):
                yield from (
                    shared.error_finding("invalid-manifest", each, path) for each in checked
                )
            else:
                manifest = checked
        except (InputError, ConflictError) as error:
            rule = "invalid-manifest" if path == file else "invalid-lock"
            if re.search(r"(?m)^<{7}", texts.get(path, "")):
                rule = "merge-conflict"
            yield shared.error_finding(rule if path in texts else "unreadable-file", error, path)
    if manifest is None:
        return
    yield from _index_findings(manifest, file, texts[file], allowed)
    yield from _path_findings(manifest, file, texts[file])
    if lock is not None:
        yield from _stale_findings(manifest, lock, lock_path(file), texts[lock_path(file)])
    elif requests_of(manifest) and not lock_path(file).exists():
        message = "there is no registry.lock beside this manifest"
        yield Finding("missing-lock", "warning", str(file), 1, message, shared.RESOLVE)


def _index_findings(
    manifest: Manifest, file: Path, text: str, allowed: Sequence[str]
) -> Iterator[Finding]:
    for alias, url in manifest.indexes.items():
        line, advice = line_of(text, ["indexes", alias]), shared.allow_advice(url)
        if url.startswith("file:"):
            message = f"the index {alias} is a path on one person's machine"
            yield Finding(
                "absolute-path", "error", str(file), line, message, "Serve it over https."
            )
            continue
        if shared.is_internal(url, allowed):
            message = f"the index {alias} is on an internal host, {host_of(url)}"
            yield Finding("internal-registry", "warning", str(file), line, message, advice)
        if shared.is_insecure(url, allowed):
            message = f"the index {alias} is fetched without encryption"
            fix = f"Use https. {advice}"
            yield Finding("insecure-url", "warning", str(file), line, message, fix)


def _path_findings(manifest: Manifest, file: Path, text: str) -> Iterator[Finding]:
    """A check takes each path as it stands, from the manifest's own folder."""
    for position, model in enumerate(manifest.models):
        for key in ("path", "inputs", "expected", "demo", "prefab"):
            line, value = line_of(text, ["models", position, key]), getattr(model, key)
            for path in [value] if isinstance(value, str) else value or ():
                if _ABSOLUTE.match(path):
                    message = f"{path} is a path on one person's machine"
                    fix = "Make it relative."
                    yield Finding("absolute-path", "error", str(file), line, message, fix)
                elif not locate_model(path, file.parent).exists():
                    fix = "Correct the path, or fetch the file."
                    message = f"there is no {path}"
                    yield Finding("missing-path", "warning", str(file), line, message, fix)


def _stale_findings(manifest: Manifest, lock: Lock, file: Path, text: str) -> Iterator[Finding]:
    requests = requests_of(manifest)
    for name in sorted({*requests, *lock.requests}):
        wanted, locked = requests.get(name), lock.requests.get(name)
        if wanted is None:
            message = f"nothing asks for {name}, which the lock has"
        elif locked is None:
            message = f"the manifest asks for {name} and the lock lacks it"
        elif is_current(lock, name, wanted):
            continue
        else:
            changed = [
                f"{key} {value!r} and the lock has {vars(locked)[key]!r}"
                for key, value in vars(wanted).items()
                if value != vars(locked)[key]
            ]
            message = f"the manifest asks for {name} with {'; '.join(changed) or 'other releases'}"
        line = line_of(text, ["backends", name])
        yield Finding("stale-lock", "error", str(file), line, message, shared.RESOLVE)
