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
    """A setting that users give in the manifest or with ``--option``. Its type is its default's.

    With the default ``{}`` it is a table of text, whose entries are set as ``name.key``.
    """

    default: OptionValue | Mapping[str, str]
    help: str = ""
    choices: Sequence[OptionValue] = ()
    omit_default: bool = False
    """Whether results leave it out while it has its default, so that adding it makes none stale."""


@dataclass(frozen=True, kw_only=True)
class _Described:
    """What running and static backends share. Only the fields are public."""

    name: str
    distribution: str
    summary: str = ""
    options: Mapping[str, Option] = field(default_factory=dict)

    def configure(self, given: Mapping[str, object]) -> dict[str, OptionValue]:
        """Return every option's value: those given, checked, and the defaults of the rest.

        A table has one value for each entry, under ``name.key``. An empty entry is left out.
        """
        values = {}
        for name, option in self.options.items():
            if not (isinstance(option.default, Mapping) or option.omit_default):
                values[name] = option.default
        for name, value in flat_options(given).items():
            option, label = self._option(name), f"{self.name} option {name}"
            if isinstance(option.default, Mapping):
                if entry := _table_entry(label, name, value):
                    values[name] = entry
                continue
            converted = _convert(label, option, value)
            if converted != option.default or not option.omit_default:
                values[name] = converted
        return values

    def _option(self, name: str) -> Option:
        table, dot, _ = name.partition(".")
        option = self.options.get(table)
        if option is None or (dot and not isinstance(option.default, Mapping)):
            known = [f"{key} ({x.help})" if x.help else key for key, x in self.options.items()]
            raise InputError(
                f"the {self.name} backend has no option {name!r}",
                hint=f"Its options are: {', '.join(known) or 'none'}.",
            )
        return option

    def has_option(self, name: str) -> bool:
        """Return True for an option's name, and for that of an entry in one of its tables."""
        return name.partition(".")[0] in self.options

    def overridden(
        self, values: Mapping[str, object], given: Mapping[str, object]
    ) -> dict[str, OptionValue]:
        """Configure it with ``values``, and over them those of the ``given`` that it has."""
        own = {name: value for name, value in given.items() if self.has_option(name)}
        return self.configure(flat_options(values) | flat_options(own))

    def to_repeat(
        self, values: Mapping[str, OptionValue], given: Mapping[str, object]
    ) -> dict[str, object]:
        """Return what ``--option`` must say to get ``values``: what was given or is no default."""
        defaults = self.keywords({})
        repeated: dict[str, object] = {}
        for name, value in values.items():
            if name in given or value != defaults.get(name):
                repeated[name] = value
        for name in given:
            if self.has_option(name) and name not in values:
                repeated[name] = defaults.get(name, "")
        return repeated

    def keywords(self, values: Mapping[str, OptionValue]) -> dict[str, Any]:
        """Turn configured values into what a plugin's own code gets, with each table as a dict."""
        keywords: dict[str, Any] = {}
        for name, option in self.options.items():
            keywords[name] = {} if isinstance(option.default, Mapping) else option.default
        for name, value in values.items():
            table, dot, key = name.partition(".")
            if dot:
                keywords[table][key] = value
            else:
                keywords[name] = value
        return keywords


@dataclass(frozen=True, kw_only=True)
class BackendPlugin(_Described):
    """Describes a backend without importing it."""

    adapter: str
    """``"module:Class"`` of the ``Backend`` that workers create."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables set wherever the backend is imported, such as those that stop telemetry."""
    formats: Sequence[str] = (".onnx",)
    """The suffixes of the files that it loads."""
    requires: Sequence[str] = ()
    """What the adapter needs in each environment, besides the backend and numpy."""
    bounds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Requirements that releases have and do not declare, by the releases' specifier."""
    prepare: Callable[[Path], Any] | None = None
    """Turns an ONNX file into plain data on the host; the adapter gets ``Model.prepared``."""
    script: Callable[[Mapping[str, Any], str], str | None] | None = None
    """Given the options and one of ``formats``, returns None or the source of a function
    ``run(path, inputs)`` that needs nothing of ours, and returns outputs by name."""
    workaround: Callable[[Sequence[str]], str] | None = None
    """The line of code that switches those optimisers off, or all of them if none is named."""
    oracle: bool = False
    """Installed with the host, so it needs no lock entry; other backends are compared with it."""
    variants: Sequence[str] = ()
    """Other distributions that install the same module. Each is a backend under its own name."""
    panel: Sequence[str] = ()
    """Versions, oldest first, that may run a node which the reference lacks."""
    recorders: Mapping[str, str] = field(default_factory=dict)
    """For ``record``: the ``"module:function"`` to call once a program imports each module.

    It gets that module and a tap. Its file is copied into the program, so it must stand alone.
    """

    @property
    def project(self) -> str:
        """The distribution's name as indexes and locks spell it."""
        return project_name(self.distribution)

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


def project_name(distribution: str) -> str:
    """Spell a distribution's name as indexes and locks do."""
    return re.sub(r"[-_.]+", "-", distribution).lower()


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
    policy_new_layout: Sequence[str] = ()
    """A policy's rank-2 inputs that expect ``[entities, features]`` as they are."""
    side_files: Sequence[str] = ()
    """The names of the files that hold its weights, if it does not hold them itself."""


@dataclass(frozen=True, kw_only=True)
class StaticTarget:
    """The releases that a user asks a static backend for."""

    versions: str
    """The specifier as it was typed, or nothing."""
    pick: str
    """``all``, ``minor`` or ``latest``."""
    options: Mapping[str, Any]
    folders: Sequence[Path]
    """Where to look for a project that names the release, likeliest first."""


@dataclass(frozen=True, kw_only=True)
class StaticRelease:
    version: str
    judge: Callable[[ModelFacts], Mapping[str, str]]
    """Returns warnings by rule, or raises ``UnsupportedError`` or ``UnavailableError``."""
    caveat: str = ""
    """What the user should know of every verdict, such as that another release's list was used."""


@dataclass(frozen=True, kw_only=True)
class StaticBackend(_Described):
    """A backend that cannot be run here, so ONNX models are judged by what it documents."""

    documented: Callable[[], Sequence[str]]
    """The versions that it can judge, oldest first."""
    releases: Callable[[StaticTarget], Sequence[StaticRelease]]
    """What a target means, oldest first. Raises ``InputError`` for a bad specifier."""


def flat_options(given: Mapping[str, object], prefix: str = "") -> dict[str, Any]:
    """Spell tables as ``name.key``, with text for values, and lists with commas between."""
    flat: dict[str, Any] = {}
    for key, value in given.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            flat |= flat_options(value, f"{name}.")
        elif isinstance(value, (list, tuple)) and all(isinstance(item, str) for item in value):
            flat[name] = ",".join(value)
        elif "." in name and type(value) in (int, float):
            flat[name] = str(value)
        else:
            flat[name] = value
    return flat


def _table_entry(label: str, name: str, value: object) -> str:
    table, _, key = name.partition(".")
    if not key:
        hint = f"Set its entries, as in `--option {table}.KEY=VALUE`."
        raise InputError(f"{label} is a table", hint=hint)
    if not isinstance(value, str):
        # Backends spell a truth in different ways, and may ignore the others without a word.
        hint = 'Write it in quotes as the backend takes it, such as "1" or "YES".'
        raise InputError(f"{label} must be text or a number, not {value!r}", hint=hint)
    return value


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
