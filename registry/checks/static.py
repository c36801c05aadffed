"""Verdicts from what a backend documents. Nothing runs, so they are never stored or recorded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from registry.checks.candidates import Candidate
from registry.checks.matrix import Matrix
from registry.checks.settings import Settings
from registry.errors import UnavailableError, VerdictError
from registry.hooks.backends import ModelFacts, StaticBackend, StaticRelease, StaticTarget
from registry.hooks.loading import installed
from registry.packages.python.project import Project
from registry.packages.python.versions import split_target
from registry.results.result import Result
from registry.support.findings import Finding

ORACLE = "its documentation"


@dataclass(frozen=True)
class StaticCandidate:
    backend: StaticBackend
    release: StaticRelease
    target: StaticTarget


def static_backend(target: str) -> StaticBackend | None:
    backend = installed().any_backend(split_target(target)[0])
    return backend if isinstance(backend, StaticBackend) else None


def running(matrix: Matrix, targets: Sequence[str]) -> list[Candidate]:
    """The releases of the targets that are not static."""
    statics = list(filter(None, map(static_backend, targets)))
    options = {
        name: value
        for name, value in matrix.settings.options.items()
        if not any(name in backend.options for backend in statics)
        or any(name in backend.options for backend in installed().backends.values())
    }
    others = [target for target in targets if not static_backend(target)]
    if statics and not others:
        statics[0].configure(options)
    return matrix.candidates(others, replace(matrix.settings, options=options))


def static_candidates(
    targets: Iterable[str], model: Path, project: Project, settings: Settings
) -> list[StaticCandidate]:
    """Those of the static targets. A bare name means what the manifest asks for, if anything."""
    found: dict[str, dict[str, StaticCandidate]] = {}
    for text in targets:
        if (backend := static_backend(text)) is None:
            continue
        versions, pick = split_target(text)[1], settings.pick or "all"
        entry = project.manifest.backends.get(backend.name) if project.manifest else None
        if entry and not versions:
            versions, pick = entry.versions, settings.pick or entry.pick
        given = {name: x for name, x in settings.options.items() if name in backend.options}
        target = StaticTarget(
            versions=versions,
            pick=pick,
            options=backend.configure({**project.options(backend.name), **given}),
            folders=[model.absolute().parent, Path(settings.directory)],
        )
        for release in backend.releases(target):
            candidate = StaticCandidate(backend, release, target)
            found.setdefault(backend.name, {})[release.version] = candidate
    return [candidate for releases in found.values() for candidate in releases.values()]


def judge_statically(
    candidates: Sequence[StaticCandidate], subject: str, facts: ModelFacts, operators: Sequence[str]
) -> tuple[list[Result], list[Finding]]:
    results, findings = [], []
    for candidate in candidates:
        verdict, message, detail = "pass", "nothing in its documentation rules the model out", {}
        try:
            warnings = candidate.release.judge(facts)
        except VerdictError as error:
            verdict, message, detail = error.verdict, error.message, error.detail
        except UnavailableError as error:
            verdict, message = "unavailable", str(error)
        else:
            findings += [Finding(rule, "warning", subject, None, x) for rule, x in warnings.items()]
        result = Result(
            backend=candidate.backend.name,
            version=candidate.release.version,
            subject=subject,
            kind="model",
            verdict=verdict,
            message=f"static check: {message}",
            oracle=ORACLE,
            operators=tuple(operators),
            static=True,
            detail=detail,
            options=candidate.target.options,
        )
        results.append(result)
    return results, list(dict.fromkeys(findings))
