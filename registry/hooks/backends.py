"""The host half of a backend plugin."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from registry.errors import InputError

OptionValue = str | int | bool


@dataclass(frozen=True, kw_only=True)
class Option:
    """A setting that users give in the manifest or with ``--option``. Its type is its default's."""

    default: OptionValue
    help: str = ""
    choices: Sequence[OptionValue] = ()


@dataclass(frozen=True, kw_only=True)
class _Described:
    """What running and static backends share. Only the fields are public."""

    name: str
    distribution: str
    summary: str = ""
    options: Mapping[str, Option] = field(default_factory=dict)

    def configure(self, given: Mapping[str, object]) -> dict[str, OptionValue]:
        """Every option's value: those given, checked, and the defaults of the rest."""
        values = {name: option.default for name, option in self.options.items()}
        for name, value in given.items():
            if name not in self.options:
                known = [f"{key} ({x.help})" if x.help else key for key, x in self.options.items()]
                raise InputError(
                    f"the {self.name} backend has no option {name!r}",
                    hint=f"Its options are: {', '.join(known) or 'none'}.",
                )
            values[name] = _convert(f"{self.name} option {name}", self.options[name], value)
        return values


@dataclass(frozen=True, kw_only=True)
class BackendPlugin(_Described):
    """Describes a backend without importing it."""

    adapter: str
    """``"module:Class"`` of the ``Backend`` that workers create."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables set wherever the backend is imported, such as those that stop telemetry."""
    formats: Sequence[str] = (".onnx",)
    requires: Sequence[str] = ()
    """What the adapter needs in each environment, besides the backend and numpy."""
    bounds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Requirements that releases have and do not declare, by the releases' specifier."""
    prepare: Callable[[Path], Any] | None = None
    """Turns an ONNX file into plain data on the host; the adapter gets ``Model.prepared``."""
    script: Callable[[Mapping[str, OptionValue], str], str | None] | None = None
    """Given the options and one of ``formats``, returns None or the source of a function
    ``run(path, inputs)`` that needs nothing of ours, and returns outputs by name."""
    workaround: Callable[[Sequence[str]], str] | None = None
    """The line of code that switches those optimisers off, or all of them if none is named."""
    oracle: bool = False
    """Installed with the host, so it needs no lock entry; other backends are compared with it."""

    @property
    def project(self) -> str:
        """The distribution's name as indexes and locks spell it."""
        return re.sub(r"[-_.]+", "-", self.distribution).lower()

    def bounds_of(self, version: str) -> list[str]:
        from packaging.specifiers import SpecifierSet

        return [
            requirement
            for releases, requirements in self.bounds.items()
            if SpecifierSet(releases).contains(version, prereleases=True)
            for requirement in requirements
        ]

    def companions_of(self, version: str) -> list[str]:
        """What is installed with a release. Workers need numpy even where the backend does not."""
        return ["numpy", *self.requires, *self.bounds_of(version)]


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    """What a static backend is told of a model."""

    operators: Sequence[str]
    """One from another domain than ONNX's own is written ``domain.Name``."""
    opsets: Mapping[str, int]
    """By domain; ONNX's own is ``ai.onnx``."""
    policy_api: int | None = None
    """An ML-Agents policy's ``version_number``."""
    policy_memory: int = 0
    policy_old_layout: Sequence[str] = ()
    """A policy's rank-2 inputs that expect the storage order of ML-Agents before Sentis."""


@dataclass(frozen=True, kw_only=True)
class StaticTarget:
    """The releases that a user asks a static backend for."""

    versions: str
    """The specifier as it was typed, or nothing."""
    pick: str
    """``all``, ``minor`` or ``latest``."""
    options: Mapping[str, OptionValue]
    folders: Sequence[Path]
    """Where to look for a project that names the release, likeliest first."""


@dataclass(frozen=True, kw_only=True)
class StaticRelease:
    version: str
    judge: Callable[[ModelFacts], Mapping[str, str]]
    """Returns warnings by rule, or raises ``UnsupportedError`` or ``UnavailableError``."""


@dataclass(frozen=True, kw_only=True)
class StaticBackend(_Described):
    """A backend that cannot be run here, so ONNX models are judged by what it documents."""

    documented: Callable[[], Sequence[str]]
    """The versions that it can judge, oldest first."""
    releases: Callable[[StaticTarget], Sequence[StaticRelease]]
    """What a target means, oldest first. Raises ``InputError`` for a bad specifier."""


def _convert(label: str, option: Option, value: object) -> OptionValue:
    text = str(value).strip()
    choices = (True, False) if isinstance(option.default, bool) else option.choices
    if choices:
        spellings = {str(choice).lower(): choice for choice in choices}
        if text.lower() not in spellings:
            raise InputError(f"{label} is {text!r}; it must be one of {', '.join(spellings)}")
        return spellings[text.lower()]
    if not isinstance(option.default, int):
        return text
    digits = text.removeprefix("-") if option.default < 0 else text
    if not (digits.isdecimal() and len(digits) < 19):
        raise InputError(f"{label} is {text!r}; it must be a whole number")
    return int(text)
