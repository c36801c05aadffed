"""``bisect``: the releases, then the optimisers, then the nodes."""

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from registry.checks.bench import OutOfTimeError
from registry.checks.bisect.failure import Failure
from registry.checks.bisect.nodes import (
    Example,
    find_witnesses,
    is_header_at_fault,
    smaller_examples,
    whole_example,
)
from registry.checks.bisect.optimizers import Blame, blame_optimizers
from registry.checks.bisect.outcome import Bisection, Boundary
from registry.checks.bisect.reproducer import check_folder, default_folder, write_reproducer
from registry.checks.matrix import Matrix
from registry.checks.models.oracles import Oracle, Oracles
from registry.checks.models.policies import step_sample
from registry.checks.models.request import ONNX, File, ModelCheck, backend_name, requested_checks
from registry.checks.models.sweep import Sweep, sweep_models
from registry.checks.settings import Settings
from registry.errors import InputError, UnavailableError
from registry.results.result import Result
from registry.support.scratch import scratch_folder


def bisect(
    model: File | ModelCheck,
    *,
    output: str | os.PathLike[str] | None = None,
    budget: float = 600,
    settings: Settings | None = None,
) -> Bisection:
    """Find what changes a model's verdict, in at most about ``budget`` seconds."""
    with Matrix(settings or Settings()) as matrix, scratch_folder() as scratch:
        matrix.deadline = time.monotonic() + budget
        check = requested_checks([model], None, matrix.project)[0]
        folder = Path(output) if output else default_folder(Path(check.path))
        check_folder(folder)
        targets = check.backends or matrix.project.targets
        if len(set(map(backend_name, targets))) > 1:
            raise InputError("bisect follows one backend at a time", hint="Name it with --backend.")
        (sweep,) = sweep_models(matrix, [check], scratch, always_prepare=True)
        judged = [result for result in sweep.results if result.verdict != "unavailable"]
        changes = [
            Boundary(*pair) for pair in pairwise(judged) if pair[0].verdict != pair[1].verdict
        ]
        found = Bisection(sweep.results, changes, sweep.findings)
        if any(result.static for result in sweep.results):
            found.notes.append("these verdicts are static: nothing ran, so there is no reproducer")
        elif chosen := _choose(judged):
            _explain(matrix, sweep, *chosen, found, Path(tempfile.mkdtemp(dir=scratch)), folder)
        if time.monotonic() >= matrix.deadline and len(judged) < len(sweep.results):
            found.complete = False
        if not found.complete:
            found.notes.append(f"the budget of {budget:g} s ran out; --budget gives more")
        return found


def _choose(results: Sequence[Result]) -> tuple[Result, Result | None] | None:
    """The failure to explain, and the pass beside it: the first regression if there is one."""
    after_a_pass = [(new, old) for old, new in pairwise(results) if old.verdict == "pass"]
    before_a_pass = [(old, new) for old, new in pairwise(results) if new.verdict == "pass"]
    alone = [(result, None) for result in reversed(results)]
    failing = [
        (bad, good)
        for bad, good in (*after_a_pass, *before_a_pass, *alone)
        if bad.verdict != "pass" and "case" not in bad.detail
    ]
    return min(failing, key=lambda pair: pair[0].verdict == "unsupported", default=None)


def _explain(
    matrix: Matrix,
    sweep: Sweep,
    bad: Result,
    good: Result | None,
    found: Bisection,
    scratch: Path,
    folder: Path,
) -> None:
    assert sweep.trial is not None
    candidates = {candidate.version: candidate for candidate in sweep.candidates}
    found.release = bad.version
    examples: list[Example] = []
    with matrix.bench(candidates[bad.version]) as bench, Oracles(matrix) as oracles:
        neighbour = Oracle(candidates[good.version]) if good else None
        arguments = _with_failing_step(sweep.trial.task.arguments, bad, scratch)
        failure = Failure(sweep.check, bad, arguments, bench, neighbour, oracles, scratch)
        try:
            _experiment(matrix, failure, found, examples)
        except OutOfTimeError:
            found.complete = False
        except UnavailableError as error:
            found.notes.append(f"the search stopped: {error}")
    if examples:
        write_reproducer(folder, failure, examples[-1], found, matrix.settings.timeout)


def _with_failing_step(arguments: Mapping[str, Any], bad: Result, scratch: Path) -> dict[str, Any]:
    """A policy's step that differs becomes its first sample, so that it can be reduced."""
    if "batch" not in bad.detail:
        return dict(arguments)
    name, batch = bad.detail["batch"]
    path = step_sample(arguments[name][batch]).write(scratch / "failing-step")
    return {**arguments, "samples": [path, *arguments["samples"]]}


def _experiment(
    matrix: Matrix, failure: Failure, found: Bisection, examples: list[Example]
) -> None:
    """Each step adds to ``found`` and ``examples``, so running out of time loses nothing."""
    observer = matrix.settings.observer
    if (whole := whole_example(failure)) is None:
        found.notes.append("no one sample makes it fail by itself")
        return
    examples.append(whole)
    if is_header_at_fault(failure, whole):
        found.notes.append(
            "the release refuses the model's IR version or opset, whatever its nodes"
        )
        return
    blame = Blame()
    if failure.result.verdict != "unsupported":
        with observer.activity("Trying optimisers"):
            blame = blame_optimizers(failure)
        found.optimizers = blame.optimizers
        found.notes.append(blame.note)
    if blame.cure and (workaround := failure.bad.candidate.plugin.workaround):
        found.workaround = workaround(blame.optimizers)
    if failure.check.format != ONNX:
        return
    if not (witnesses := find_witnesses(failure, whole)):
        found.notes.append("nothing else gets this model right, so its parts cannot be judged")
        return
    with observer.activity("Removing nodes"):
        for example in smaller_examples(failure, whole, witnesses, blame):
            examples[1:] = [example]
            found.nodes = [node.name for node in example.piece.nodes] if example.piece else []
