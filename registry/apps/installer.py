"""Have uv solve and install a project's needs, from the indexes that pip or uv would ask."""

import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from registry.apps.order import Order
from registry.apps.tree import project_files
from registry.errors import ConflictError, UnavailableError
from registry.packages import uv
from registry.packages.python.configured import pip_sources, takes_prereleases, uv_sources
from registry.packages.python.constraints import Constraints
from registry.packages.python.indexes import Index, Indexes, run_uv
from registry.packages.python.pinning.demands import CONFIGURED, PinningFile, Source
from registry.project.lock import DEFAULT_INDEX
from registry.support.scratch import scratch_folder
from registry.support.urls import redact

_PINNED = re.compile(r"^([\w.-]+)==(\S+)", re.MULTILINE)
_NOT_LISTED = "was not found in the"
# A copy of a project has no repository to take its version from.
_NO_REPOSITORY = dict.fromkeys(
    [
        *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"),
        *("POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"),
    ],
    "0.0.0",
)


class Installer:
    """Writes only below ``scratch``, and in uv's cache."""

    def __init__(self, settings: Sequence[PinningFile], indexes: Indexes, scratch: Path) -> None:
        self._indexes, self._scratch = indexes, scratch
        self._wheels: dict[tuple[Path, Path | None], Path] = {}
        sources, strategy = _search_order(settings)
        self._searched: list[Index] = []
        for source in dict.fromkeys(sources):
            alias = DEFAULT_INDEX
            if source != CONFIGURED:
                alias = indexes.add(source.address, is_flat=source.kind != "index")
            self._searched.append(indexes[alias])
        if not sources:  # The files say --no-index, and name no folder of wheels.
            self._searched.append(Index("none", scratch.as_uri(), is_flat=True))
        self._flags = ["--index-strategy", strategy]
        if takes_prereleases() or any(file.takes_prereleases for file in settings):
            self._flags.append("--prerelease=allow")
        for file in settings:
            for name, refuses in file.refuses_wheels.items():
                self._flags.append(f"--no-binary={name}" if refuses else f"--only-binary={name}")
        self.secrets: set[str] = set()
        """The credentials that uv has been given."""

    def solve(
        self, order: Order, python: Path, preferred: Mapping[str, str], own: Collection[str]
    ) -> dict[str, str]:
        """Choose versions, keeping the ``preferred`` ones where possible.

        ``own`` names the packages that no index may stand in for. Raise ``ConflictError`` if
        nothing meets the order.
        """
        from registry.packages.python.solving import has_no_solution

        earlier = [f"{name}=={version}" for name, version in preferred.items()]
        files = {"--output-file": earlier, "--constraints": order.constraints, "--excludes": own}
        command = "pip", "compile", "--no-header", "--no-annotate", "--python", str(python)
        try:
            solution = self._run_order(order, command, files)
        except uv.UvError as error:
            # An index that lacks a package says nothing against a release.
            if has_no_solution(error) and _NOT_LISTED not in error.message:
                raise ConflictError(error.message) from None
            raise
        return {canonicalize_name(name): version for name, version in _PINNED.findall(solution)}

    def install(
        self, order: Order, python: Path, versions: Mapping[str, str], own: Collection[str]
    ) -> None:
        """Install a solved order for the interpreter of an environment."""
        pins = []
        for name, version in versions.items():
            hashes = sorted(order.hashes.get((name, version), ()))
            pins.append(" --hash=".join([f"{name}=={version}", *hashes]))
        command = "pip", "install", "--python", str(python)
        self._run_order(order, command, {"--constraints": pins, "--excludes": own})

    def install_wheels(self, wheels: Sequence[Path], python: Path) -> None:
        """Install wheels without their dependencies."""
        if wheels:
            command = "pip", "install", "--no-deps", "--python", str(python)
            uv.isolated(*command, *map(str, wheels), offline=True)

    def wheel_of(self, folder: Path, python: Path) -> Path:
        """Build a project from a copy, since a build leaves files in the folder that it runs in."""
        built = self._wheels.get((folder, None)) or self._wheels.get((folder, python))
        if built:
            return built
        output = self._scratch / f"wheel-{len(self._wheels)}"
        with scratch_folder(self._scratch) as scratch:
            copy = scratch / (folder.name or "project")
            try:
                for path in project_files(folder):
                    target = copy / path.relative_to(folder)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(path, target)
                command = ["build", "--wheel", "--no-sources", "--python", str(python)]
                command += [*self._flags[:2], "--out-dir", str(output), str(copy)]
                self._run(command, {}, variables=_NO_REPOSITORY)
            except (OSError, uv.UvError) as error:
                cause = redact(str(error)).replace(str(copy), str(folder))
                raise UnavailableError(f"{folder} could not be built: {cause}") from None
        (wheel,) = output.glob("*.whl")
        self._wheels[folder, None if wheel.name.endswith("-none-any.whl") else python] = wheel
        return wheel

    def _run_order(
        self, order: Order, command: Sequence[str], lists: Mapping[str, Collection[str]]
    ) -> str:
        files = {"--overrides": order.overrides, **lists}
        texts = {option: "\n".join(lines) for option, lines in files.items() if lines}
        bound = {}
        for name, alias in order.bound.items():
            if [self._indexes[alias]] != self._searched:
                bound[name] = self._indexes[alias]
        with scratch_folder(self._scratch) as folder:
            inputs = [folder / "requirements.txt"]
            inputs[0].write_text("\n".join(order.requirements), "utf-8")
            if bound:
                inputs.append(folder / "pyproject.toml")
                inputs[1].write_text(_binding(bound), "utf-8")
            option = "--requirements=" if "install" in command else ""
            arguments = [*command, *self._flags, *(f"{option}{path}" for path in inputs)]
            return self._run(arguments, texts, list(bound.values()))

    def _run(
        self,
        arguments: Sequence[str],
        files: Mapping[str, str],
        explicit: Sequence[Index] = (),
        variables: Mapping[str, str] | None = None,
    ) -> str:
        for index in (*explicit, *self._searched):
            if index.credentials:
                self.secrets.add(index.credentials[1] or index.credentials[0])
        return run_uv(
            self._searched,
            *arguments,
            stdin="",
            offline=self._indexes.offline,
            files=files,
            explicit=explicit,
            variables=variables,
        )


def _search_order(files: Sequence[PinningFile]) -> tuple[list[Source], str]:
    """Add the sources in pip's and uv's settings to the files' own, and choose uv's strategy."""
    own = Constraints(files).sources
    sources = [replace(source, is_final=True) for source in uv_sources(own)]
    sources += _main_index_last(own)
    pips = pip_sources(own)
    for file in files:
        is_locked = any(demand.role == "locked" for demand in file.demands)
        if is_locked or any(source.is_final for source in file.sources):
            pips = []  # uv or Poetry installs this project.
    if pips and len(sources) == 1:
        # These are often folders with a few old wheels, so only the newest is what pip installs.
        return sources + pips, "unsafe-best-match"
    sources[-1:-1] = pips
    # uv stops at the first index that has a package. pip looks further for a version.
    is_pips = any(not source.is_final for source in sources[:-1])
    return sources, "unsafe-first-match" if is_pips else "first-index"


def _main_index_last(sources: Sequence[Source]) -> list[Source]:
    """Ask extra indexes first, so that no public package stands in for a private namesake."""
    ordered = list(sources)
    is_in_pips_order = (
        not any(source.is_final for source in ordered) and CONFIGURED not in ordered[1:]
    )
    if ordered and ordered[0].kind == "index" and is_in_pips_order:
        ordered.append(ordered.pop(0))
    return ordered


def _binding(bound: Mapping[str, Index]) -> str:
    """Write a project that ties packages to indexes, which a requirements file cannot do."""
    import tomlkit

    sources, tables = {}, []
    for number, (name, index) in enumerate(bound.items()):
        sources[name] = {"index": f"index{number}"}
        tables.append({"name": f"index{number}", "url": index.url, "explicit": True})
        if index.is_flat:
            tables[-1]["format"] = "flat"
    project = {"name": "your-project", "version": "0", "dependencies": list(bound)}
    return tomlkit.dumps(
        {"project": project, "tool": {"uv": {"sources": sources, "index": tables}}}
    )
