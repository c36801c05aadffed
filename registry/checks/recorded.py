"""A project's recorded results as a report shows them, given its files as they are now."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from registry.checks.present import Present
from registry.checks.standing import gaps, latest_by_install
from registry.results.merging import as_stale, gravity, setup_of
from registry.results.result import Result
from registry.support.observer import Observer


def standing_results(recorded: Sequence[Result], now: Present, observer: Observer) -> list[Result]:
    """The latest for each subject, release, platform and options; ``recorded`` is oldest first.

    Results for the files as they are now come before any others, so undoing an edit brings them
    back. If there are none, the latest is marked stale.
    """
    histories = defaultdict(list)
    for result in recorded:
        for each in now.named(now.judged(result)):
            histories[setup_of(each), each.version, each.subject].append(each)
    results, gone = [], {}
    for history in histories.values():
        latest = history[-1]
        history = [x for x in history if not now.is_replaced(x)]
        if now.is_listed(latest):
            # A model that is listed twice has two results.
            wanted = now.asked[latest.backend][latest.subject]
            standing = [x for each in sorted(wanted) for x in _deciding(history, each)]
            if not latest.fingerprint:
                standing.append(latest)
        elif now.is_gone(latest):
            if not latest.detail.get("imported"):
                gone[latest.subject] = "file" if latest.kind == "model" else "case"
                continue
            standing = [latest]
        else:
            holding = [x for x in history if now.still_holds(x)]
            standing = _deciding(holding, holding[-1].fingerprint) if holding else []
        results += standing or [as_stale(latest)]
    for subject, noun in gone.items():
        observer.note(f"{subject} is left out, since there is no such {noun} now")
    return _without_leftovers([*results, *_unchecked_models(results, now)], now, observer)


def for_the_manifest(results: Sequence[Result], now: Present) -> Iterator[Result]:
    """What the safe range goes by: an experiment on one release asks nothing of the others."""
    for backend in dict.fromkeys(result.backend for result in results):
        own = [x for x in results if x.backend == backend]
        own = [x for x in own if now.has_own_options(x)] or own
        listed = [x for x in own if now.is_listed(x)]
        if not any(x.kind == "model" for x in listed):
            listed = own
        failing = {x.version for x in own if x.status == "failed"}
        yield from (as_stale(x) if x.version in failing else x for x in listed)


def _deciding(history: Iterable[Result], wanted: str) -> list[Result]:
    """The latest with that fingerprint, unless one under another Python is worse."""
    installs = latest_by_install(x for x in history if x.fingerprint == wanted)
    in_order = sorted(installs.items(), key=lambda item: item[1][0].checked)
    by_python = {install.python: result for install, (result,) in in_order}
    return sorted(by_python.values(), key=lambda x: (gravity(x), x.checked))[-1:]


def _unchecked_models(results: Sequence[Result], now: Present) -> Iterator[Result]:
    """No release is safe while a model in the manifest has not been run on it."""
    stale = {(setup_of(x), x.version, x.subject) for x in results if x.verdict == "unavailable"}
    for backend, asked in now.asked.items():
        own = [x for x in results if x.backend == backend and now.has_own_options(x)]
        models = {subject: asked[subject] for subject in sorted(now.models & asked.keys())}
        for gap in gaps(own, models, models):
            if (setup_of(gap), gap.version, gap.subject) not in stale:
                yield gap


def _without_leftovers(results: Sequence[Result], now: Present, observer: Observer) -> list[Result]:
    """No check will fill the gaps of a release that the manifest has dropped. Failures stay."""
    lacking = {(x.backend, x.version): x for x in results if x.verdict == "unavailable"}
    left = [release for release, result in lacking.items() if now.is_dropped(result)]
    if left:
        listed = ", ".join(map(" ".join, left))
        observer.note(f"left out, since the lock does not have them and they are stale: {listed}")
    return [x for x in results if (x.backend, x.version) not in left or x.status == "failed"]
