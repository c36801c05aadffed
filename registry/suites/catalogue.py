"""Build a suite's cases into files that a worker can run, and keep them for next time."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from registry.errors import InputError, RegistryError, describe
from registry.hooks.suites import Case, Suite
from registry.runtime import wire
from registry.runtime.model import Model
from registry.runtime.references import module_of
from registry.support.digests import code_digest, digest, library_versions
from registry.support.files import is_readable, write_atomically
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed

_NAME = re.compile(r"[\w.+=/-]+")


@dataclass(frozen=True)
class BuiltCase:
    subject: str
    oracle: str
    driver: str
    models: Mapping[str, Model]
    script: bytes
    content: str
    """A digest of the models and the script."""

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(sorted({name for model in self.models.values() for name in model.operators}))


def built_cases(suite: Suite) -> list[BuiltCase]:
    folder = cache_folder("suites")
    index = folder / f"{suite.name}-{_source_digest(suite)[:24]}" if suite.cached else None
    if index and (kept := _load(index)):
        return kept
    try:
        cases = list(suite.cases())
        entries = [_build(suite, case, folder / "models") for case in cases]
    except RegistryError:
        raise
    except Exception as error:
        raise InputError(f"suite {suite.name} cannot be built: {describe(error)}") from error
    if len({case.name for case in cases}) < len(cases):
        raise InputError(f"suite {suite.name} has two cases of one name")
    if index:
        write_sealed(index, entries)
    return [BuiltCase(**entry) for entry in entries]


def _source_digest(suite: Suite) -> str:
    modules = [suite.cases.__module__, "registry.runtime", "registry.models", "registry.suites"]
    return digest([*map(code_digest, modules)], library_versions(), str(cache_folder("suites")))


def _load(index: Path) -> list[BuiltCase]:
    """Nothing, if a file is missing or damaged: the cache must never be blamed on a backend."""
    cases = [BuiltCase(**entry) for entry in read_sealed(index) or ()]
    paths = {model.path for case in cases for model in case.models.values()}
    with suppress(OSError):
        if all(_file_name(path.read_bytes()) == path.name for path in paths):
            return cases
    return []


def _build(suite: Suite, case: Case, folder: Path) -> dict[str, Any]:
    import onnx

    from registry.models.reading import describe_model

    if not _NAME.fullmatch(case.name):
        raise ValueError(f"the case name {case.name!r} may hold only letters, digits and .+=/-_")
    if not case.expected and case.driver == Case.driver:
        raise ValueError(f"case {case.name} expects nothing, so it could never fail")
    models = {}
    for name, content in case.models.items():
        path = folder / _file_name(content)
        if not (is_readable(path) and path.read_bytes() == content):
            write_atomically(path, content, durable=False)
        models[name] = describe_model(onnx.ModelProto.FromString(content), path)
    keys = ("driver", "arguments", "expected", "rtol", "atol")
    script = wire.dumps({key: getattr(case, key) for key in keys})
    files = {name: model.path.name for name, model in models.items()}
    return {
        "subject": f"{suite.name}/{case.name}",
        "oracle": case.oracle,
        "driver": module_of(case.driver),
        "models": models,
        "script": script,
        "content": digest(files, hashlib.sha256(script).hexdigest()),
    }


def _file_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.onnx"
