"""The host's handle on the process that runs models for one release."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from registry.environments.building import build_stamp, ensure_built, repair, use_if_ready
from registry.environments.environment import Environment
from registry.environments.process import StartError, WorkerProcess
from registry.errors import (
    CrashError,
    FeedError,
    HangError,
    LoadError,
    RegistryError,
    UnavailableError,
    VerdictError,
    describe,
)
from registry.execution.releases import Release
from registry.execution.subject import CallDriver
from registry.formats.known import format_of
from registry.formats.model_format import Arrays
from registry.formats.onnx.format import ONNX
from registry.packages.python.indexes import Indexes
from registry.project.settings import Settings
from registry.worker.model import Disabled, Model

Answer = Callable[[Any], Mapping[str, Any]]
_T = TypeVar("_T")
_OUTSIDE_SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGXCPU")


class OutOfTimeError(UnavailableError):
    """A command's time budget is spent."""


@dataclass(frozen=True)
class Run:
    """What a worker measured as it loaded a model or ran it."""

    outputs: Arrays
    seconds: float
    peak_memory: int
    """The most bytes that the process has had resident so far."""
    resident_memory: int = 0
    """What it had before a ``load``, or has after ``time``."""


class Worker:
    """Starts its process when one is needed, and again after it dies. Use it from one thread.

    Requests raise ``VerdictError`` for the backend's faults, and ``UnavailableError`` for others.
    """

    def __init__(
        self, release: Release, indexes: Indexes, settings: Settings, deadline: float = math.inf
    ) -> None:
        self.release = release
        self.timeout = settings.timeout
        """Seconds for one request."""
        self.precision: str | None = None
        """The narrower type in which the backend computes float32, once it has started."""
        self.problem = release.problem
        """Why it cannot start. It is not tried again."""
        self.history: list[Callable[[], object]] = []
        """The attempts that the present process has made."""
        self._indexes, self._observer, self._deadline = indexes, settings.observer, deadline
        self._process: WorkerProcess | None = None
        self._models: Sequence[Model] = ()
        self._is_verified = False
        self._build_in_use: object = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def load(self, model: Model, disabled: Disabled = ()) -> Run:
        """Load a model in place of the last one, with those optimisers off."""
        self._models = [model]
        return Run(**self._ask("load", model=self._prepared(model), disabled=disabled))

    def run(self, inputs: Arrays, *, keep: bool = False) -> Run:
        """Run the loaded model once. With ``keep``, ``repeat`` can run those inputs again."""
        return Run(**self._ask("run", inputs=inputs, keep=keep))

    def repeat(self, order: Sequence[int], seconds: float) -> tuple[int, Arrays | None]:
        """Run kept inputs again, by number, until one gives new outputs or the time is up.

        Return the number of runs, which is at least one, and the last outputs if they are new.
        """
        reply = self._ask("repeat", order=order, seconds=seconds)
        return reply["runs"], reply["outputs"]

    def hold(self, samples: Sequence[Mapping[str, Path]]) -> None:
        """Have inputs read ahead, so that ``time`` measures only the backend."""
        self._ask("hold", samples=samples)

    def time(self, samples: Iterable[int], passes: int, core: int | None) -> Run:
        """Run those of the held inputs, that many times over, perhaps on one core."""
        return Run(**self._ask("time", samples=list(samples), passes=passes, core=core))

    def profile(self, model: Model, samples: Sequence[Arrays]) -> list[dict[str, float]]:
        """Return the seconds by operator of a run on each sample, if the backend has a profiler."""
        self._models = [model]
        return list(self._ask("profile", model=self._prepared(model), samples=samples))

    def call(self, step: CallDriver, disabled: Disabled = (), answer: Answer | None = None) -> Any:
        """Call a driver, and return its value; for a suite's case, how well that agrees."""
        self._models = list(step.models.values())
        named: dict[str, Any] = {name: self._prepared(model) for name, model in step.models.items()}
        if step.files:
            named["files"] = step.files
        return self._ask(
            "call",
            answer,
            driver=step.driver,
            named=named,
            arguments=step.arguments,
            expected=None if step.comparison else step.expected,
            disabled=disabled,
        )

    def has_switches(self) -> bool:
        """Return True if the backend's optimisers can be switched off."""
        return bool(self._ask("has_switches"))

    def optimizers(self, model: Model) -> list[str]:
        """Name the optimisers that may rewrite a model."""
        self._models = [model]
        return list(self._ask("optimizers", model=self._prepared(model)))

    def attempt(self, work: Callable[[], _T]) -> _T:
        """Do work that uses this worker. If it fails in a damaged environment, mend and repeat."""
        for _ in range(2):
            try:
                self._started()
                self.history.append(work)
                return work()
            except VerdictError:
                if self.verify():
                    raise
            self.stop()
        raise UnavailableError("its environment keeps changing while it is being checked")

    def verify(self) -> bool:
        """Return True if the environment's files are the wheels' own. If not, build it again.

        Reading every file is slow, so this is done once: after a first failure, or before a
        release serves as an oracle, whose wrong outputs nothing else would catch.
        """
        with self._setting_up() as environment:
            if not self._is_verified:
                self._is_verified = True
                if repair(environment, self._indexes, self._observer):
                    return False
            # Another command may have rebuilt it since the process started.
            return self._build_in_use in (None, build_stamp(environment))

    def warm_up(self) -> None:
        """Start the process without waiting for it, unless its environment needs work first."""
        environment = self.release.environment
        if environment and not (self._process or self.problem) and use_if_ready(environment):
            with suppress(UnavailableError):
                self._launch(environment)

    def stop(self) -> None:
        """End the process, so that the next request goes to a fresh one."""
        if self._process is not None:
            self._process.close()
        self._process, self.history = None, []

    def _ask(self, request: str, answer: Answer | None = None, **arguments: Any) -> Any:
        process = self._started()
        budget = self._deadline - time.monotonic()
        try:
            return process.ask(request, arguments, min(self.timeout, budget), answer)
        except FeedError as error:
            file = self._models[0].path if self._models else None
            raise FeedError(error.message, file=file) from None
        except UnavailableError:
            self.stop()
            raise
        except CrashError as error:
            self.stop()
            if error.detail.get("signal") in _OUTSIDE_SIGNALS:
                cause = f"{error.message}, from outside it, perhaps for lack of memory"
                raise UnavailableError(cause) from None
            raise
        except HangError:
            self.stop()
            if budget < self.timeout:
                raise OutOfTimeError("the time budget ran out") from None
            raise
        except VerdictError:
            # A cache emptied in another terminal is no fault of the backend's.
            for model in self._models:
                _require_file(model.path)
            raise

    def _started(self) -> WorkerProcess:
        if time.monotonic() >= self._deadline:
            raise OutOfTimeError("the time budget ran out")
        with self._setting_up() as environment:
            try:
                return self._start(environment)
            except StartError:
                self.stop()
                if self.verify():
                    raise
                return self._start(environment)

    def _start(self, environment: Environment) -> WorkerProcess:
        if self._process is None:
            ensure_built(environment, self._indexes, self._observer)
        process = self._process or self._launch(environment)
        process.wait_until_started()
        self.precision = process.precision
        return process

    def _launch(self, environment: Environment) -> WorkerProcess:
        self._build_in_use = build_stamp(environment)
        self._process = WorkerProcess(environment, self.release.plugin, self.release.options)
        return self._process

    @contextmanager
    def _setting_up(self) -> Iterator[Environment]:
        if self.release.environment is None or self.problem:
            raise UnavailableError(self.problem)
        try:
            yield self.release.environment
        except UnavailableError as error:
            self.stop()
            self.problem = str(error)
            raise

    def _prepared(self, model: Model) -> Model:
        """Add what the backend's plugin makes of an ONNX file on the host."""
        prepare = self.release.plugin.prepare
        if prepare is None or format_of(model.path) is not ONNX:
            return model
        _require_file(model.path)
        try:
            return replace(model, prepared=prepare(model.path))
        except RegistryError:
            raise
        except Exception as error:
            raise LoadError(f"the plugin could not prepare it: {describe(error)}") from error


def _require_file(path: Path) -> None:
    if not path.exists():
        raise UnavailableError(f"{path} was removed while it was being checked")
