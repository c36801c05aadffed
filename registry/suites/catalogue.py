"""Turn suites' cases into subjects that a worker can run, and keep them for next time."""

import difflib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from registry.errors import InputError, RegistryError, describe
from registry.execution.fingerprints import outside_code
from registry.execution.subject import CallDriver, Subject
from registry.hooks.loading import installed
from registry.hooks.suites import Case, Suite
from registry.support.digests import bytes_digest, digest, library_versions, program_digest
from registry.support.files import is_readable, write_atomically
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed
from registry.worker import wire
from registry.worker.references import module_of

_NAME = re.compile(r"[\w.+=/-]+")
_Entry = Mapping[str, Any]
"""A built case, as plain data that can be cached."""


def select_cases(selectors: Iterable[str]) -> list[Subject]:
    """Return the cases of those suites, names or patterns, or else of the default suites."""
    plugins = installed()
    defaults = [suite.name for suite in plugins.suites.values() if suite.default]
    chosen: dict[str, Subject] = {}
    for selector in list(selectors) or defaults:
        suite_name, _, pattern = selector.strip().lower().partition("/")
        suite = plugins.suite(suite_name)
        entries = {entry["name"]: entry for entry in _built(suite)}
        wanted = f"{suite.name}/{pattern or '*'}"
        matching = [name for name in entries if fnmatchcase(name.lower(), wanted)]
        if not matching:
            close = difflib.get_close_matches(selector, entries, n=3, cutoff=0)
            raise InputError(
                f"suite {suite.name} has no case {pattern!r}",
                hint=f"The closest are: {', '.join(close)}." if close else None,
            )
        chosen |= {name: _subject(entries[name]) for name in matching}
    return list(chosen.values())


def _subject(entry: _Entry) -> Subject:
    step = CallDriver(**entry["step"])
    operators: set[str] = set()
    for model in step.models.values():
        operators.update(model.operators)
    return Subject(
        name=entry["name"],
        kind="case",
        steps=(step,),
        oracle=entry["oracle"],
        operators=tuple(sorted(operators)),
        content=digest(entry["content"], entry["oracle"], outside_code(module_of(step.driver))),
        command=("check-backend", "--suite", entry["name"]),
    )


def _built(suite: Suite) -> list[_Entry]:
    folder = cache_folder("suites")
    index = folder / f"{suite.name}-{_source_digest(suite)[:24]}" if suite.cached else None
    if index and (kept := _read_cached(index)):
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
    return entries


def _source_digest(suite: Suite) -> str:
    code = program_digest(), outside_code(suite.cases.__module__)
    return digest(code, library_versions(), str(cache_folder("suites")))


def _read_cached(index: Path) -> list[_Entry]:
    """Return nothing if a file is missing or damaged, which must not be blamed on a backend."""
    entries = read_sealed(index) or []
    paths: set[Path] = set()
    for entry in entries:
        paths.update(model.path for model in entry["step"]["models"].values())
    with suppress(OSError):
        if all(_file_name(path.read_bytes()) == path.name for path in paths):
            return entries
    return []


def _build(suite: Suite, case: Case, folder: Path) -> _Entry:
    from registry.formats.onnx.reading import describe_bytes

    if not _NAME.fullmatch(case.name):
        raise ValueError(f"the case name {case.name!r} may hold only letters, digits and .+=/-_")
    if not case.expected and case.driver == Case.driver:
        raise ValueError(f"case {case.name} expects nothing, so it could never fail")
    models = {}
    for name, content in case.models.items():
        path = folder / _file_name(content)
        if not (is_readable(path) and path.read_bytes() == content):
            write_atomically(path, content, durable=False)
        models[name] = describe_bytes(content, path)
    arguments = wire.dumps(case.arguments)
    expected = wire.dumps({"values": case.expected, "rtol": case.rtol, "atol": case.atol})
    files = {name: model.path.name for name, model in models.items()}
    return {
        "name": f"{suite.name}/{case.name}",
        "oracle": case.oracle,
        "step": vars(CallDriver(case.driver, models, arguments, expected)),
        "content": digest(files, case.driver, bytes_digest(arguments), bytes_digest(expected)),
    }


def _file_name(content: bytes) -> str:
    return f"{bytes_digest(content)[:32]}.onnx"
