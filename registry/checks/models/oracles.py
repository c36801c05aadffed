"""Get the outputs that releases are compared with."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

from registry.checks.bench import Bench, Task
from registry.checks.candidates import Candidate
from registry.checks.matrix import Matrix
from registry.checks.models.request import ModelCheck
from registry.errors import HangError, InputError, RunError, UnavailableError, VerdictError
from registry.hooks.loading import installed
from registry.runtime.model import Model

_COMPUTE = "registry.runtime.samples:compute"


@dataclass(frozen=True)
class Oracle:
    candidate: Candidate
    unoptimized: bool = False

    def __str__(self) -> str:
        return f"{self.candidate}, unoptimised" if self.unoptimized else str(self.candidate)


def has_switches(bench: Bench) -> bool:
    """Whether the backend's optimisers can be switched off."""
    return bool(bench.call("registry.runtime.samples:has_switches", {}))


class Oracles:
    """Keeps the oracles' workers from one model to the next. Use it from one thread."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._open = ExitStack()
        self._benches: dict[Candidate, Bench] = {}
        self._targets: dict[str, list[Candidate]] = {}
        self.outages = 0
        """How often one was unavailable, which may not last."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def in_order(self, check: ModelCheck, candidates: Sequence[Candidate]) -> list[Oracle]:
        """The baseline; or else the reference, and then each release from the oldest on."""
        if check.baseline:
            found = self._find(check.baseline)
            if len(found) != 1 or check.format not in found[0].plugin.formats:
                raise InputError(
                    f"the baseline {check.baseline} is not one release for {check.format} files",
                    hint="Name it exactly, in the form name==version.",
                )
            return [Oracle(found[0])]
        fallbacks = [
            Oracle(each, unoptimized=True) for each in candidates if not each.plugin.oracle
        ]
        return [*self.references(check), *fallbacks]

    def references(self, check: ModelCheck) -> Iterator[Oracle]:
        for name, plugin in installed().backends.items():
            if plugin.oracle and check.format in plugin.formats:
                yield from map(Oracle, self._find(name)[-1:])

    def bench(self, candidate: Candidate) -> Bench:
        if candidate not in self._benches:
            self._benches[candidate] = self._open.enter_context(self._matrix.bench(candidate))
        return self._benches[candidate]

    def compute(
        self, oracle: Oracle, model: Model, feeds: Sequence[Any], disabled: Sequence[str] = ()
    ) -> list[Any]:
        """Outputs, or an error's text, for each feed. Raises if the model cannot run at all."""
        bench = self.bench(oracle.candidate)
        arguments = {
            "model": model,
            "feeds": feeds,
            "disabled": "all" if oracle.unoptimized else disabled,
        }
        try:
            answers = _computed(bench, arguments)
        except UnavailableError:
            self.outages += 1
            raise
        if all(isinstance(answer, str) for answer in answers):
            raise RunError(answers[0])
        return answers

    def _find(self, target: str) -> list[Candidate]:
        if target not in self._targets:
            # A baseline is what runs today, so the options being tried do not apply to it.
            settings = replace(
                self._matrix.settings, python=None, pick=None, constraints=(), options={}
            )
            self._targets[target] = self._matrix.candidates([target], settings)
        return self._targets[target]


def _computed(bench: Bench, arguments: dict[str, Any]) -> list[Any]:
    try:
        return list(bench.call(_COMPUTE, arguments))
    except HangError:
        raise
    except VerdictError:
        bench.stop_worker()
        return list(bench.confirmed(Task(_COMPUTE, arguments)))
