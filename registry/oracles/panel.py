"""Borrow a node that the reference lacks from a fixed panel of releases, if they all agree."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from registry.errors import (
    LoadError,
    MismatchError,
    RunError,
    UnsupportedError,
    VerdictError,
)
from registry.execution.releases import Release
from registry.formats.known import format_of
from registry.formats.model_format import Arrays
from registry.hooks.loading import installed
from registry.support.scratch import scratch_folder
from registry.worker.model import Model

Run = Callable[[Model, Arrays], Arrays]
_Answers = dict[Release, Arrays | VerdictError]


class Panel:
    """Each plugin names its own members, so no verdict depends on the releases being checked."""

    def __init__(
        self, find: Callable[[str], Sequence[Release]], runner: Callable[[Release], Run]
    ) -> None:
        self._find, self._runner = find, runner
        self._members: dict[str, list[Release]] = {}
        self.borrowed: dict[str, list[Release]] = {}
        """The operators that it has run since this was last cleared, and on which releases."""

    def answer(self, question: Mapping[str, Any]) -> dict[str, Any]:
        """Run the one-node model in a question from an oracle's worker."""
        operator, inputs = question["operator"], question["inputs"]
        with scratch_folder() as folder:
            path = Path(folder, "node.onnx")
            path.write_bytes(question["model"])
            model = format_of(path).read(path).model
            if operator in self._members:
                members = self._members[operator][: 1 if question["is_quick"] else None]
                answers = {release: self._run(release, model, inputs) for release in members}
            else:
                answers = self._choose_members(model, inputs)
                self._members[operator] = list(answers)
        lack = f"it cannot run the {operator} node {question['node']!r}"
        if len(self._members[operator]) < 2:
            return {"unsupported": f"{lack}, and no two releases of the panel have it either"}
        groups = _groups(answers)
        if len(groups) > 1:
            listed = "; ".join(", ".join(map(str, group)) for group in groups)
            return {"unsupported": f"{lack}, and the panel is split ({listed})"}
        first = answers[groups[0][0]]
        if isinstance(first, VerdictError):
            return {"error": first.message}
        self.borrowed[operator] = self._members[operator]
        return {"value": first}

    def _choose_members(self, model: Model, inputs: Arrays) -> _Answers:
        """Ask the newest, the oldest and a middle release that have the node, of each backend."""
        answers: _Answers = {}

        def first_that_has_it(releases: Sequence[Release]) -> int | None:
            for position, release in enumerate(releases):
                answer = self._run(release, model, inputs)
                if not isinstance(answer, (UnsupportedError, LoadError)):
                    answers[release] = answer
                    return position
            return None

        for plugin in installed().backends.values():
            releases = []
            for version in plugin.panel:
                found = self._find(f"{plugin.name}=={version}")
                releases += [release for release in found if release.environment]
            if first_that_has_it(releases[-1:]) is None:
                continue
            oldest = first_that_has_it(releases[:-1])
            if oldest is not None:
                between = releases[oldest + 1 : -1]
                first_that_has_it(between[len(between) // 2 :])
        return answers

    def _run(self, release: Release, model: Model, inputs: Arrays) -> Arrays | VerdictError:
        try:
            return self._runner(release)(model, inputs)
        except VerdictError as error:
            return error


def _groups(answers: _Answers) -> list[list[Release]]:
    """Group the releases that agree with each other."""
    groups: list[list[Release]] = []
    for release, answer in answers.items():
        for group in groups:
            if _agree(answers[group[0]], answer):
                group.append(release)
                break
        else:
            groups.append([release])
    return groups


def _agree(first: Arrays | VerdictError, second: Arrays | VerdictError) -> bool:
    if isinstance(first, VerdictError) or isinstance(second, VerdictError):
        return isinstance(first, RunError) and isinstance(second, RunError)
    # These import numpy, which a check from stored results must not.
    from registry.execution.sample import Sample
    from registry.oracles.tolerance import scaled_tolerance

    tolerances = {name: scaled_tolerance(array) for name, array in first.items()}
    try:
        Sample("", {}, first, tolerances).compare(second)
    except MismatchError:
        return False
    return True
