"""Releases that serve as a source of expected outputs. None depends on what is being checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from registry.environments.environment import host_environment
from registry.errors import HangError, InputError, RunError, VerdictError
from registry.execution.executor import Executor
from registry.execution.releases import Release
from registry.execution.retry import Retrier
from registry.execution.subject import CallDriver
from registry.execution.worker import Worker
from registry.formats.known import format_of
from registry.formats.model_format import Arrays
from registry.hooks.loading import installed
from registry.oracles.panel import Panel
from registry.project.model_check import ModelCheck
from registry.support.processes import cores
from registry.worker import wire
from registry.worker.model import Disabled, Model

_T = TypeVar("_T")


@dataclass(frozen=True)
class Oracle:
    release: Release
    pool: "Oracles" = field(compare=False, repr=False)
    disabled: Disabled = ()
    options: Mapping[str, object] = field(default_factory=dict)
    """The model's own backend options."""

    def __str__(self) -> str:
        return f"{self.release}, unoptimised" if self.disabled == "all" else str(self.release)

    @property
    def worker(self) -> Worker:
        return self._retrier.worker

    @property
    def _retrier(self) -> Retrier:
        return self.pool.retrier(self.release.with_options(self.options))

    def outputs(self, model: Model, inputs: Arrays) -> Arrays:
        """Run a model once."""

        def work() -> Arrays:
            self.worker.load(model, self.disabled)
            return self.worker.run(inputs).outputs

        return self.ask(work)

    def call(self, driver: str, model: Model, arguments: Mapping[str, Any], **fields: Any) -> Any:
        """Call a driver, for which the panel runs any node that the oracle lacks."""
        step = CallDriver(driver, {"model": model}, wire.dumps(arguments), **fields)
        return self.ask(lambda: self.worker.call(step, self.disabled, self.pool.panel.answer))

    def ask(self, work: Callable[[], _T]) -> _T:
        """Do work on its worker. A crash counts only if a fresh process has it too."""
        retrier = self._retrier
        if not retrier.worker.verify():
            retrier.worker.stop()
        try:
            return retrier.worker.attempt(work)
        except (HangError, RunError):
            raise
        except VerdictError:
            retrier.worker.stop()
        finally:
            retrier.worker.history.clear()  # Or it would hold every sample's inputs.
        return retrier.run(work)[0]


class Oracles:
    """Finds oracles, and keeps their workers from one model to the next. Use it from one thread."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._retriers: dict[Release, Retrier] = {}
        self._targets: dict[str, list[Release]] = {}
        self._references: dict[str, Release] = {}
        self.observer = executor.settings.observer
        self.threads = executor.settings.jobs or cores()
        self.panel = Panel(self._find, lambda release: Oracle(release, self, "all").outputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for retrier in self._retriers.values():
            retrier.worker.stop()

    def references(self, suffix: str) -> list[Oracle]:
        """List the backends that plugins offer as oracles for a format, as the host has them."""
        references = []
        suffixes = {suffix, format_of(f"model{suffix}").stand_in_suffix}
        for name, plugin in installed().backends.items():
            if plugin.oracle and suffixes.intersection(plugin.formats):
                if name not in self._references:
                    environment = host_environment(plugin)
                    options = plugin.configure({})
                    self._references[name] = Release(
                        plugin, environment.version, options, environment
                    )
                references.append(Oracle(self._references[name], self))
        return references

    def baseline(self, check: ModelCheck) -> Oracle | None:
        if not check.baseline:
            return None
        found = self._find(check.baseline)
        if len(found) != 1 or check.format not in found[0].plugin.formats:
            raise InputError(
                f"the baseline {check.baseline} is not one release for {check.format} files",
                hint="Name it exactly, in the form name==version.",
            )
        return Oracle(found[0], self, options=check.options)

    def retrier(self, release: Release) -> Retrier:
        if release not in self._retriers:
            self._retriers[release] = Retrier(self._executor.local_worker(release))
        return self._retriers[release]

    def _find(self, target: str) -> list[Release]:
        if target not in self._targets:
            # The releases and options that are being tried do not apply to an oracle.
            settings = replace(
                self._executor.settings, python=None, pick=None, constraints=(), options={}
            )
            self._targets[target] = self._executor.releases([target], settings)
        return self._targets[target]
