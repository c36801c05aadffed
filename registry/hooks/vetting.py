"""Refuse a plugin's mistakes when it loads, so that none surfaces in the middle of a check."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from registry.errors import InputError
from registry.hooks.backends import BackendPlugin, Option, OptionValue, StaticBackend
from registry.hooks.suites import ExpectedFailure, Suite
from registry.support.modules import locate

_NAME = r"[a-z0-9][a-z0-9_-]*"
_PACKAGE = r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?"
_FUNCTIONS = {
    BackendPlugin: ("prepare", "script", "workaround"),
    StaticBackend: ("documented", "releases"),
    Suite: ("cases",),
}


def vet(
    backends: Sequence[BackendPlugin | StaticBackend],
    suites: Sequence[Suite],
    expected: Sequence[ExpectedFailure],
) -> None:
    """Raise ``InputError`` for the first fault in what one plugin offers."""
    for backend in backends:
        _refuse(f"backend {backend.name!r}", _backend_faults(backend))
    for suite in suites:
        _refuse(f"suite {suite.name!r}", _common_faults(suite))
    for failure in expected:
        _refuse(f"expected failure {failure.case!r}", _expected_faults(failure, backends, suites))


def _refuse(what: str, faults: Iterator[str]) -> None:
    if fault := next(faults, None):
        raise InputError(f"{what}: {fault}")


def _common_faults(item: BackendPlugin | StaticBackend | Suite) -> Iterator[str]:
    if not _matches(_NAME, item.name):
        yield "a name has only lower-case letters, digits, - and _"
    if not isinstance(item.summary, str):
        yield "summary must be text"
    functions = next(names for kind, names in _FUNCTIONS.items() if isinstance(item, kind))
    for name in functions:
        value = getattr(item, name)
        if not callable(value) and not (value is None and isinstance(item, BackendPlugin)):
            yield f"{name} must be a function, not {type(value).__name__}"
        # Cached results are discarded when the function's module changes, and a partial hides that.
        is_stored = name == "prepare" or (isinstance(item, Suite) and item.cached)
        if is_stored and isinstance(value, partial):
            yield f"{name} must be a function or a lambda, not a partial"


def _backend_faults(backend: BackendPlugin | StaticBackend) -> Iterator[str]:
    yield from _common_faults(backend)
    if not _matches(_PACKAGE, backend.distribution):
        yield f"distribution must be a package's name alone, not {backend.distribution!r}"
    if not _is_table(backend.options, Option):
        yield "options must be written like {'threads': Option(default=1)}"
    for name, option in backend.options.items():
        if not isinstance(option.default, OptionValue) and option.default != {}:
            yield f"the default of option {name} must be a str, int or bool, or {{}} for a table"
        if option.choices and option.default not in tuple(option.choices):
            yield f"the default of option {name} is not among its choices"
    if isinstance(backend, BackendPlugin):
        yield from _adapter_faults(backend)
        yield from _environment_faults(backend)
        yield from _recorder_faults(backend)


def _adapter_faults(backend: BackendPlugin) -> Iterator[str]:
    if not _matches(r"\w+(\.\w+)*:\w+", backend.adapter):
        yield f"adapter must be written 'module:Class', not {backend.adapter!r}"
    module = backend.adapter.partition(":")[0]
    if not locate(module):
        yield f"its adapter's module {module} is not installed. Check the name and the packaging"
    for name in backend.options:
        if not name.isidentifier():
            yield f"option {name!r} must be a Python name, as the adapter gets it as a keyword"
    if not _is_list(backend.formats, r"\.[a-z0-9_]+"):
        yield "formats must be a list of lower-case endings, like ['.onnx']"


def _recorder_faults(backend: BackendPlugin) -> Iterator[str]:
    if not _is_table(backend.recorders, str):
        yield "recorders must be written like {'toy': 'toy_plugin.recorder:watch'}"
    for watched, recorder in backend.recorders.items():
        if not (_matches(r"\w+(\.\w+)*", watched) and _matches(r"\w+(\.\w+)*:\w+", recorder)):
            yield "recorders must be written like {'toy': 'toy_plugin.recorder:watch'}"
        module = recorder.partition(":")[0]
        if not locate(module):
            yield f"its recorder's module {module} is not installed"


def _environment_faults(backend: BackendPlugin) -> Iterator[str]:
    if not _is_table(backend.environment, str):
        yield "environment must give each variable's value as text"
    if not _is_list(backend.requires):
        yield "requires must be a list, like ['scipy']"
    if not _is_list(backend.variants, _PACKAGE):
        yield "variants must be a list of packages' names, like ['toy-gpu']"
    if not (_is_table(backend.bounds, object) and all(map(_is_list, backend.bounds.values()))):
        yield "bounds must be written like {'<2': ['numpy<2']}"
    for specifier in backend.bounds:
        if not _parses(SpecifierSet, specifier):
            yield f"{specifier!r} in bounds is not a version specifier; '' means every release"
    for text in chain(backend.requires, *backend.bounds.values()):
        if not _parses(Requirement, text) or Requirement(text).url:
            yield f"{text!r} is not a requirement that an index can meet"


def _expected_faults(
    failure: ExpectedFailure,
    backends: Sequence[BackendPlugin | StaticBackend],
    suites: Sequence[Suite],
) -> Iterator[str]:
    texts = failure.backend, failure.case, failure.reason
    if not all(isinstance(text, str) and text for text in texts):
        yield "backend, case and reason must be text"
    if not _is_table(failure.options, OptionValue):
        yield "options must be written like {'device': 'CPU'}"
    name, versions = re.findall(r"([\w.-]*)(.*)", failure.backend, re.DOTALL)[0]
    clause = r"\s*[<>=!~]=?[\w.*+!<>=~,\s-]+"
    is_specifier = all(
        _matches(clause, part) and _parses(SpecifierSet, part) for part in versions.split("||")
    )
    if not _matches(_NAME, name) or (versions and not is_specifier):
        yield f"{failure.backend!r} is not a target, like 'toy>=2'"
    if failure.confirmed != "" and not (
        _matches(r"\d[\w.!]*", failure.confirmed)
        and _parses(SpecifierSet, f"<={failure.confirmed}")
    ):
        yield f"confirmed must be a version, like '2.1', not {failure.confirmed!r}"
    added = next((backend for backend in backends if backend.name == name), None)
    # Installing a plugin must not hide the failures of other plugins' backends and suites.
    if added is None and failure.case.partition("/")[0] not in [suite.name for suite in suites]:
        yield f"this plugin adds neither the backend {name} nor that suite"
    for option in failure.options:
        if added and not added.has_option(option):
            yield f"{name} has no option {option!r}"


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None


def _is_list(value: object, pattern: str = "(?s:.*)") -> bool:
    """Return True for a list or tuple of strings that all match the pattern."""
    return isinstance(value, (list, tuple)) and all(_matches(pattern, item) for item in value)


def _is_table(value: object, kind: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(key, str) and isinstance(item, kind) for key, item in value.items()
    )


def _parses(parser: type[Requirement | SpecifierSet], text: str) -> bool:
    try:
        parser(text)
    except ValueError:
        return False
    return True
