"""Run models on releases."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from registry.checks.candidates import Candidate
from registry.checks.matrix import Cell, Matrix, Subject
from registry.checks.models.oracles import Oracles
from registry.checks.models.plan import (
    Plan,
    model_content,
    plan_file,
    read_plan,
    request_digest,
    write_plan,
)
from registry.checks.models.request import ONNX, ModelCheck, entry_of, files_of
from registry.checks.models.verdicts import explained, sampling_results
from registry.checks.settings import Settings
from registry.checks.static import StaticCandidate, judge_statically, running, static_candidates
from registry.errors import InputError
from registry.results.result import Result
from registry.support.digests import digest
from registry.support.findings import Finding

if TYPE_CHECKING:
    from registry.checks.models.trial import Trial


@dataclass
class Sweep:
    """One model on its releases."""

    check: ModelCheck
    candidates: list[Candidate]
    plan: Plan
    subject: Subject
    trial: "Trial | None" = None
    """None if every result was stored."""
    results: list[Result] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def cells(self) -> list[Cell]:
        return [(candidate, self.subject) for candidate in self.candidates]


def sweep_models(
    matrix: Matrix, checks: Iterable[ModelCheck], scratch: Path, *, always_prepare: bool = False
) -> list[Sweep]:
    """Every model is read, and its faults raised, before any release runs."""
    chosen = _candidates_for(matrix, list(checks))
    known: dict[Cell, Result] = {}
    sweeps = []
    preparing = matrix.settings.observer.activity("Preparing models", len(chosen))
    with preparing as advance, Oracles(matrix) as oracles:
        for check, candidates, statics in chosen:
            sweep = _planned(matrix, check, candidates, oracles, scratch, always_prepare, known)
            _judge_from_files(sweep, statics)
            sweep.findings += _self_comparison(sweep, matrix.settings)
            sweeps.append(sweep)
            advance()
    tasks = {
        cell: sweep.trial.task
        for sweep in sweeps
        for cell in sweep.cells
        if sweep.trial and cell not in known
    }
    known |= matrix.run(tasks, per_worker=1)
    needs = [(x, sweep.plan.random_operators) for sweep in sweeps for x in sweep.candidates]
    sampling = sampling_results(matrix, needs)
    for sweep in sweeps:
        raw = {candidate: known[candidate, subject] for candidate, subject in sweep.cells}
        # With its request, a later report can tell whether a result still holds.
        request = entry_of(replace(sweep.check, backends=()), matrix.project.root)
        sweep.results[:0] = [
            replace(result, detail={**result.detail, "request": request})
            for result in explained(raw, sweep.check, sweep.plan, sampling)
        ]
    matrix.record(result for sweep in sweeps for result in sweep.results if not result.static)
    return sweeps


def _judge_from_files(sweep: Sweep, statics: Sequence[StaticCandidate]) -> None:
    check, plan = sweep.check, sweep.plan
    sweep.findings += plan.findings
    if check.prefab:
        from registry.models.fitting import prefab_findings

        sweep.findings += prefab_findings(plan.contract, Path(check.path), Path(check.prefab))
    if plan.facts:
        sweep.results, warnings = judge_statically(
            statics, check.subject, plan.facts, plan.operators
        )
        sweep.findings += warnings


def _self_comparison(sweep: Sweep, settings: Settings) -> Iterator[Finding]:
    is_alone = [str(each) for each in sweep.candidates] == [sweep.plan.oracle]
    if sweep.check.baseline and is_alone and not (settings.python or settings.options):
        yield Finding(
            "baseline-only",
            "warning",
            sweep.check.subject,
            None,
            f"{sweep.plan.oracle} is its own baseline, so a pass shows only that the model runs",
            "Drop the baseline, to compare it with the reference, or give expected outputs.",
        )


def _planned(
    matrix: Matrix,
    check: ModelCheck,
    candidates: list[Candidate],
    oracles: Oracles,
    scratch: Path,
    always_prepare: bool,
    known: dict[Cell, Result],
) -> Sweep:
    """Adds the model's stored results to ``known``, and prepares it only if some are missing."""
    matrix.watch(files_of(check))
    request = request_digest(check)
    order = oracles.in_order(check, candidates) if candidates or check.demo else None
    path = plan_file(check, request, order, matrix.settings.timeout)
    if not (always_prepare or matrix.settings.fresh) and (plan := read_plan(path, check)):
        sweep = Sweep(check, candidates, plan, _subject(check, request, plan))
        stored = matrix.stored(sweep.cells)
        if len(stored) == len(candidates):
            known |= stored
            return sweep
    if order and not check.expected:
        oracles.bench(order[0].candidate).warm_up()  # It starts while onnx is imported here.
    from registry.checks.models.trial import prepare_trial

    outages = oracles.outages
    trial = prepare_trial(check, order, oracles, Path(tempfile.mkdtemp(dir=scratch)))
    matrix.watch(Path(check.path).parent / name for name in trial.plan.side_files)
    matrix.check_unchanged()
    if oracles.outages == outages:
        write_plan(path, trial.plan)
    sweep = Sweep(check, candidates, trial.plan, _subject(check, request, trial.plan), trial)
    known |= matrix.stored(sweep.cells)
    return sweep


def _subject(check: ModelCheck, request: str, plan: Plan) -> Subject:
    stand_in = ["--backend", plan.oracle_target] if plan.oracle_target else []
    command = ("check-model", *check.arguments(), *stand_in, "--backend")
    content = model_content(request, plan.side_files)
    context = None if plan.problem else digest(plan.oracle, plan.evidence)
    return Subject(check.subject, "model", content, command, context)


def _candidates_for(
    matrix: Matrix, checks: Sequence[ModelCheck]
) -> list[tuple[ModelCheck, list[Candidate], list[StaticCandidate]]]:
    found: dict[tuple[str, ...], list[Candidate]] = {}
    shared: dict[str, Candidate] = {}
    chosen = []
    for check in checks:
        targets = tuple(check.backends or matrix.project.targets)
        if not targets:
            raise InputError(
                "no backend to check on",
                hint="Give --backend, or list [backends] in registry.toml; `registry backends` "
                "names them.",
            )
        if targets not in found:
            # Models that share a release share its workers.
            found[targets] = [shared.setdefault(str(x), x) for x in running(matrix, targets)]
        able = [x for x in found[targets] if check.format in x.plugin.formats]
        left = [x.plugin.name for x in found[targets] if x not in able]
        statics = static_candidates(targets, Path(check.path), matrix.project, matrix.settings)
        if check.format != ONNX:
            left, statics = [*left, *(x.backend.name for x in statics)], []
        unable = ", ".join(dict.fromkeys(left))
        if unable and not able:
            raise InputError(f"{unable} cannot load {check.format} files", file=check.path)
        if unable:
            matrix.settings.observer.note(f"{check.subject} is not in a format for {unable}")
        chosen.append((replace(check, backends=targets), able, statics))
    return chosen
