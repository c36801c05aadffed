"""``bisect``: the releases, then the optimisers, then the nodes."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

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
from registry.checks.explain import final_results
from registry.checks.history import save_history
from registry.checks.models import (
    Selection,
    Subjects,
    make_jobs,
    prepare_models,
    select_releases,
    targets_of,
)
from registry.errors import InputError, UnavailableError
from registry.execution.executor import Executor
from registry.execution.retry import Retrier
from registry.execution.run import open_executor, run_jobs
from registry.execution.subject import CallDriver, RunSamples, Step
from registry.execution.worker import OutOfTimeError
from registry.formats.known import format_of
from registry.mlagents.policies import step_sample
from registry.oracles.oracle import Oracle, Oracles
from registry.oracles.tolerance import has_given_tolerance
from registry.project.model_check import File, ModelCheck, backend_name, resolve_checks
from registry.project.project import find_project
from registry.project.settings import Settings
from registry.results.result import Result
from registry.support.observer import Observer
from registry.support.scratch import scratch_folder


def bisect(
    model: File | ModelCheck,
    *,
    output: str | os.PathLike[str] | None = None,
    budget: float = 600,
    settings: Settings | None = None,
) -> Bisection:
    """Find what changes a model's verdict, in at most about ``budget`` seconds."""
    settings, deadline = settings or Settings(), time.monotonic() + budget
    project = find_project(settings.directory)
    check = resolve_checks([model], None, project, observer=settings.observer)[0]
    check = replace(check, max_slowdown=None, max_memory=None)  # It looks only for wrong outputs.
    folder = Path(output) if output else default_folder(Path(check.path))
    check_folder(folder)
    if len(set(map(backend_name, targets_of(check, project, settings)))) > 1:
        raise InputError("bisect follows one backend at a time", hint="Name it with --backend.")

    with (
        open_executor(project, settings, deadline) as executor,
        prepare_models(
            _with_baseline(select_releases([check], executor, once_each=True)), executor
        ) as subjects,
    ):
        finished = run_jobs(make_jobs(subjects), executor)
        results, findings = final_results(finished, subjects, executor)
        save_history(project, finished, results, settings.observer)
        judged = [result for result in results if result.verdict != "unavailable"]
        changes = [
            Boundary(old, new) for old, new in pairwise(judged) if old.verdict != new.verdict
        ]
        found = Bisection(results, changes, findings)
        if any(result.static for result in results):
            found.notes.append("these verdicts are static: nothing ran, so there is no reproducer")
        elif chosen := _choose(judged):
            _explain(*chosen, subjects, executor, found, folder)

    if time.monotonic() >= deadline and len(judged) < len(results):
        found.complete = False
    if not found.complete:
        found.notes.append(f"the budget of {budget:g} s ran out; --budget gives more")
    return found


def _with_baseline(selection: Selection) -> Selection:
    """With ``--rtol`` or ``--atol`` alone, find where the outputs leave the oldest release's."""
    ((check, releases),) = selection
    if not has_given_tolerance(check) or check.baseline or check.expected or len(releases) < 2:
        return selection
    return [(replace(check, baseline=releases[0].target), releases)]


def _choose(results: Sequence[Result]) -> tuple[Result, Result | None] | None:
    """Choose the failure to explain, and the pass beside it: the first regression, if any."""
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
    bad: Result,
    good: Result | None,
    subjects: Subjects,
    executor: Executor,
    found: Bisection,
    folder: Path,
) -> None:
    """Look for the cause of one failure, and write a reproducer for it."""
    ((subject, releases),) = subjects.items()
    by_version = {release.version: release.with_options(subject.options) for release in releases}
    found.release = bad.version
    examples: list[Example] = []
    with (
        scratch_folder() as scratch,
        executor.local_worker(by_version[bad.version]) as worker,
        Oracles(executor) as oracles,
    ):
        neighbour = Oracle(by_version[good.version], oracles) if good else None
        steps = _with_failing_batch(subject.steps, bad, scratch)
        failure = Failure(subject.check, bad, steps, Retrier(worker), neighbour, oracles, scratch)
        try:
            _experiment(failure, found, examples, executor.settings.observer)
        except OutOfTimeError:
            found.complete = False
        except UnavailableError as error:
            found.notes.append(f"the search stopped: {error}")
        if examples:
            write_reproducer(folder, failure, examples[-1], found, executor.settings.timeout)


def _with_failing_batch(steps: Sequence[Step], bad: Result, scratch: Path) -> Sequence[Step]:
    """Add the batch of a policy's episodes that differs as a sample, which can be reduced."""
    if "batch" not in bad.detail:
        return steps
    name, batch = bad.detail["batch"]
    driven = [step for step in steps if isinstance(step, CallDriver)]
    sample = step_sample(driven[0 if name == "replay" else -1], batch)
    last = [step for step in steps if isinstance(step, RunSamples) and step.role != "inner"][-1]
    # With --deterministic, only the unchanged model has samples, and it takes no draws.
    inputs = {spec.name: sample.inputs[spec.name] for spec in last.model.inputs}
    path = replace(sample, inputs=inputs).write(scratch / "failing-batch")
    extended = replace(last, samples=(path, *last.samples))
    return [extended if step is last else step for step in steps]


def _experiment(
    failure: Failure, found: Bisection, examples: list[Example], observer: Observer
) -> None:
    """Search step by step, adding to ``found`` and ``examples`` so that a stop loses nothing."""
    whole = whole_example(failure)
    if whole is None:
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
    if blame.cure and (workaround := failure.release.plugin.workaround):
        found.workaround = workaround(blame.optimizers)
    piece = format_of(whole.model.path).read(whole.model.path).as_piece(whole.sample.inputs)
    if piece is None:
        found.notes.append("the model could not be made smaller: its format cannot be cut")
        return
    witnesses = find_witnesses(failure, whole)
    if not witnesses:
        found.notes.append("the model could not be made smaller: nothing else gets it right")
        return
    with observer.activity("Removing nodes"):
        for example in smaller_examples(failure, piece, witnesses, blame):
            examples[1:] = [example]
            found.nodes = [name for name, _, _ in example.piece.describe()] if example.piece else []
    if len(piece) > 1 and len(found.nodes) in (0, len(piece)):
        found.notes.append("the model could not be made smaller: no part of it fails by itself")
