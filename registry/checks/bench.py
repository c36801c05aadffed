"""One release at work: its environment and its worker, neither of which is taken on trust."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import partial
from typing import Any, Self

from registry.checks.candidates import Candidate
from registry.checks.confirming import Call, Inquiry
from registry.checks.settings import Settings
from registry.environments.upkeep import Upkeep
from registry.environments.worker import Worker
from registry.errors import (
    CrashError,
    HangError,
    LoadError,
    MismatchError,
    RegistryError,
    UnavailableError,
    UnsupportedError,
    VerdictError,
    describe,
)
from registry.hooks.backends import BackendPlugin
from registry.packages.python.indexes import Indexes
from registry.results.result import Outcome
from registry.runtime.model import Model
from registry.suites.catalogue import BuiltCase, built_cases
from registry.suites.probe import PROBE

_LONGEST_MESSAGE = 1500
_PROBE_SECONDS = 60.0
_MANY_TIMEOUTS = 3


class OutOfTimeError(UnavailableError):
    """A command's time budget is spent."""


@dataclass(frozen=True)
class Task:
    """A call of ``function(backend, **arguments)`` that returns if all is well."""

    function: str
    arguments: Mapping[str, Any]
    oracle: str = ""
    operators: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    """Worker-side modules that it needs, besides the function's own."""
    diagnosis: str | None = None
    """A function of the same arguments, called after a failure for more ``detail``."""


def case_task(case: BuiltCase) -> Task:
    arguments = {"models": case.models, "script": case.script}
    function = "registry.runtime.cases:run_case"
    return Task(function, arguments, case.oracle, case.operators, (case.driver,))


class Bench:
    """Use it from one thread. A worker starts when it is needed, and again after it dies."""

    def __init__(
        self, candidate: Candidate, indexes: Indexes, settings: Settings, deadline: float = math.inf
    ) -> None:
        self.candidate = candidate
        self.timeout = settings.timeout
        self._deadline = deadline
        self._observer = settings.observer
        self._worker: Worker | None = None
        self._earlier: list[Call] = []
        """What that worker has run."""
        environment = candidate.environment
        self._upkeep = Upkeep(environment, indexes, settings.observer) if environment else None
        self._inquiry = Inquiry(self.stop_worker, self._is_worker_broken)
        self._is_judging = False
        self._timeouts = 0
        self._proven = False
        self._excused: str | None = None
        self._problem = candidate.problem

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.stop_worker()
        if self._upkeep and not error:
            self._upkeep.note_bytecode()

    def warm_up(self) -> None:
        """Start a worker that needs nothing built, and go on without waiting for it."""
        environment = self.candidate.environment
        if environment and environment.recipe is None and not (self._worker or self._problem):
            with suppress(UnavailableError):
                self._worker = Worker(environment, self.candidate.plugin, self.candidate.options)

    def stop_worker(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker, self._earlier = None, []

    def call(self, function: str, arguments: Mapping[str, Any], modules: Iterable[str] = ()) -> Any:
        """The function's value. Raises ``VerdictError`` or ``UnavailableError``."""
        for _ in range(2):
            try:
                return self._call(function, arguments, tuple(modules))
            except VerdictError:
                with self._setting_up() as upkeep:
                    was_sound = upkeep.was_sound()
                if was_sound:
                    raise
            self.stop_worker()
        raise UnavailableError("its environment keeps changing while it is being checked")

    def confirmed(self, task: Task) -> Any:
        """Like ``call``, but a failure counts only if it is not the worker's or the install's."""
        call = partial(self.call, task.function, task.arguments, task.modules)
        earlier, self._excused = list(self._earlier), None
        try:
            return call()
        except UnsupportedError:
            raise
        except VerdictError as error:
            failure = error
        try:
            value, self._excused = self._inquiry.excuse(failure, call, earlier)
        except VerdictError as error:
            if not isinstance(error, MismatchError):
                self._prove()
            raise
        self._observer.note(f"{self.candidate}: {self._excused}")
        return value

    def judge(self, task: Task) -> Outcome:
        detail: dict[str, Any] = {}
        self._is_judging = True
        try:
            detail = self.confirmed(task)
            within = f"within tolerance (largest error {detail['error']:.2g})"
            verdict, message = "pass", f"agrees {'exactly' if detail['exact'] else within}"
            message += f"; {self._excused}" if self._excused else ""
        except VerdictError as error:
            verdict, message, detail = error.verdict, error.message, error.detail
            self._timeouts += isinstance(error, HangError)
            if self._timeouts == _MANY_TIMEOUTS and isinstance(error, HangError):
                self._observer.warn(
                    f"{self.candidate} keeps hanging, and each hang takes two waits of "
                    f"{self.timeout:g} s; a lower --timeout would end this sooner"
                )
            if task.diagnosis and not isinstance(error, (UnsupportedError, HangError)):
                with suppress(VerdictError, UnavailableError):
                    detail |= self.call(task.diagnosis, task.arguments, task.modules)
        except UnavailableError as error:
            verdict, message = "unavailable", str(error)
        now = f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
        return Outcome(
            verdict, message[:_LONGEST_MESSAGE], task.oracle, task.operators, detail, now
        )

    def _call(self, function: str, arguments: Mapping[str, Any], modules: Iterable[str]) -> Any:
        if time.monotonic() >= self._deadline:
            raise OutOfTimeError("the time budget ran out")
        worker = self._worker or self._start()
        prepared = _prepared(arguments, self.candidate.plugin)
        self._earlier.append(partial(self.call, function, arguments, modules))
        timeout = min(self.timeout, self._deadline - time.monotonic())
        try:
            value = worker.call(function, prepared, timeout, modules)
        except UnavailableError:
            self.stop_worker()
            raise
        except (CrashError, HangError) as error:
            self.stop_worker()
            if isinstance(error, HangError) and timeout < self.timeout:
                raise OutOfTimeError("the time budget ran out") from None
            raise
        self._proven = True
        return value

    def _is_worker_broken(self) -> bool:
        """Whether it now fails on a one-node model."""
        if ".onnx" in self.candidate.plugin.formats:
            probe = case_task(built_cases(PROBE)[0])
            try:
                self.call(probe.function, probe.arguments)
            except VerdictError as error:
                return not isinstance(error, UnsupportedError)
        return False

    def _prove(self) -> None:
        """Some broken installs import and load, and then fail on any model at all."""
        if self._proven or ".onnx" not in self.candidate.plugin.formats:
            return
        probe = case_task(built_cases(PROBE)[0])
        timeout, self.timeout = self.timeout, max(self.timeout, _PROBE_SECONDS)
        self.stop_worker()
        try:
            self.call(probe.function, probe.arguments)
        except (MismatchError, UnsupportedError):
            self._proven = True
        except VerdictError as error:
            self.stop_worker()
            self._problem = f"it cannot run even a one-node model: {error}"
            raise UnavailableError(self._problem) from None
        finally:
            self.timeout = timeout

    def _start(self) -> Worker:
        plugin, options = self.candidate.plugin, self.candidate.options
        with self._setting_up() as upkeep:
            # Damage shows as a failure when a release is judged, but an oracle is simply believed.
            self._worker = upkeep.start(plugin, options, thorough=not self._is_judging)
        return self._worker

    @contextmanager
    def _setting_up(self) -> Iterator[Upkeep]:
        """What cannot be built or started is not tried again."""
        if self._upkeep is None or self._problem:
            raise UnavailableError(self._problem)
        try:
            yield self._upkeep
        except UnavailableError as error:
            self.stop_worker()
            self._problem = str(error)
            raise


def _prepared(value: Any, plugin: BackendPlugin) -> Any:
    """``value`` with every ONNX model in it prepared for the backend."""
    if plugin.prepare is None:
        return value
    if isinstance(value, Mapping):
        return {key: _prepared(item, plugin) for key, item in value.items()}
    if not isinstance(value, Model) or not value.outputs:
        return value
    if not value.path.exists():
        raise UnavailableError(f"{value.path} has gone")
    try:
        return replace(value, prepared=plugin.prepare(value.path))
    except RegistryError:
        raise
    except Exception as error:
        raise LoadError(f"the plugin could not prepare it: {describe(error)}") from error
