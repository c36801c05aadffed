"""Which recorded results answer what a project asks now. Reports and the index both go by this."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from registry.checks.current import Fingerprints
from registry.results.merging import as_stale
from registry.results.result import Result


class Install(NamedTuple):
    version: str
    platform: str
    python: str = ""
    wheels: tuple[str, ...] = ()
    """With no Python or wheels, it is whatever ``--python`` found installed."""


def latest_by_install(results: Iterable[Result]) -> dict[Install, list[Result]]:
    """The latest answer to each question, from one backend's results in the order recorded."""
    answers: dict[Install, dict[tuple[str, str], Result]] = {}
    for result in sorted(results, key=lambda x: x.checked):
        found = install = Install(result.version, result.platform)
        if result.wheels:
            minor = ".".join(result.python.split(".")[:2])
            install = found._replace(python=minor, wheels=result.wheels)
        question = result.subject, result.fingerprint
        # What was seen with --python counts until the release is next checked there.
        answers.get(found, {}).pop(question, None)
        answers.setdefault(install, {})[question] = result
    return {install: list(own.values()) for install, own in answers.items() if own}


def subjects_answered(result: Result, asked: Fingerprints) -> list[str]:
    """A model is the same model, however its path was typed."""
    names = asked if result.kind == "model" else [result.subject]
    return [name for name in names if result.fingerprint in asked.get(name, ())]


def gaps(
    results: Sequence[Result], asked: Fingerprints, models: Container[str]
) -> Iterator[Result]:
    """A stand-in for each answer that a release lacks, so that it cannot count as safe."""
    places: dict[tuple[str, str], dict[str, Result]] = {}
    for result in results:
        places.setdefault((result.version, result.platform), {})[result.subject] = result
    answered = {(x.version, x.platform, x.fingerprint) for x in results}
    for place, latest in places.items():
        some = next(iter(latest.values()))
        for subject, fingerprint in ((name, x) for name, own in asked.items() for x in sorted(own)):
            if (*place, fingerprint) in answered:
                continue
            if subject in latest:
                yield replace(as_stale(latest[subject]), fingerprint=fingerprint)
                continue
            yield Result(
                backend=some.backend,
                version=some.version,
                subject=subject,
                kind="model" if subject in models else "case",
                verdict="unavailable",
                message="it has not been checked on this release",
                options=some.options,
                platform=some.platform,
                fingerprint=fingerprint,
                rerun="registry check",
            )
