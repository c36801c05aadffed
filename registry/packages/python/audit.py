"""Faults in registry.toml and registry.lock."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from registry.errors import ConflictError, InputError
from registry.hooks.ecosystems import AuditRequest, Fault
from registry.packages import audit_rules as shared
from registry.packages.addresses import host_of
from registry.packages.python.lock import Lock, lock_path, parse_lock
from registry.packages.python.manifest import Manifest, check_manifest
from registry.packages.python.project import is_current, requests_of
from registry.support.files import read_text
from registry.support.toml import line_of

_CREDENTIALS = "REGISTRY_INDEX_<ALIAS>_USERNAME and _PASSWORD, or netrc"
_ABSOLUTE = re.compile(r"/|~/|[A-Za-z]:")


def audit(request: AuditRequest) -> Iterator[Fault]:
    for folder in dict.fromkeys(file.parent for file in request.files):
        yield from _audit_project(folder / "registry.toml", request.allowed_hosts)


def _audit_project(file: Path, allowed: Sequence[str]) -> Iterator[Fault]:
    texts, manifest, lock = {}, None, None
    for path in filter(Path.exists, (file, lock_path(file))):
        try:
            texts[path] = read_text(path)
            yield from shared.credential_faults(path, texts[path], _CREDENTIALS)
            if path != file:
                lock = parse_lock(texts[path], path)
            elif isinstance(checked := check_manifest(path), list):
                yield from (shared.error_fault("invalid-manifest", each, path) for each in checked)
            else:
                manifest = checked
        except (InputError, ConflictError) as error:
            rule = "invalid-manifest" if path == file else "invalid-lock"
            if re.search(r"(?m)^<{7}", texts.get(path, "")):
                rule = "merge-conflict"
            yield shared.error_fault(rule if path in texts else "unreadable-file", error, path)
    if manifest is None:
        return
    yield from _index_faults(manifest, file, texts[file], allowed)
    yield from _path_faults(manifest, file, texts[file])
    if lock is not None:
        yield from _stale_faults(manifest, lock, lock_path(file), texts[lock_path(file)])
    elif requests_of(manifest) and not lock_path(file).exists():
        message = "there is no registry.lock beside this manifest"
        yield Fault("missing-lock", file, 1, message, shared.RESOLVE, "warning")


def _index_faults(
    manifest: Manifest, file: Path, text: str, allowed: Sequence[str]
) -> Iterator[Fault]:
    for alias, url in manifest.indexes.items():
        line, advice = line_of(text, ["indexes", alias]), shared.allow_advice(url)
        if url.startswith("file:"):
            message = f"the index {alias} is a path on one person's machine"
            yield Fault("absolute-path", file, line, message, "Serve it over https.")
            continue
        if shared.is_internal(url, allowed):
            message = f"the index {alias} is on an internal host, {host_of(url)}"
            yield Fault("internal-registry", file, line, message, advice, "warning")
        if shared.is_insecure(url, allowed):
            message = f"the index {alias} is fetched without encryption"
            yield Fault("insecure-url", file, line, message, f"Use https. {advice}", "warning")


def _path_faults(manifest: Manifest, file: Path, text: str) -> Iterator[Fault]:
    """A check takes each path as it stands, from the manifest's own folder."""
    for position, model in enumerate(manifest.models):
        for key in ("path", "inputs", "expected", "demo", "prefab"):
            line, value = line_of(text, ["models", position, key]), getattr(model, key)
            for path in [value] if isinstance(value, str) else value or ():
                if _ABSOLUTE.match(path):
                    message = f"{path} is a path on one person's machine"
                    yield Fault("absolute-path", file, line, message, "Make it relative.")
                elif not (file.parent / path).exists():
                    fix = "Correct the path, or fetch the file."
                    yield Fault("missing-path", file, line, f"there is no {path}", fix, "warning")


def _stale_faults(manifest: Manifest, lock: Lock, file: Path, text: str) -> Iterator[Fault]:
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
        yield Fault("stale-lock", file, line_of(text, ["backends", name]), message, shared.RESOLVE)
