"""Run apps on releases, for ``check-app`` and ``check``, and say what happened as results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial

from registry.apps.command import Outcome
from registry.apps.content import app_content, file_digests
from registry.apps.order import family_names
from registry.apps.pythons import under_apps_python
from registry.apps.runner import Current, Runner, open_runner
from registry.environments.machine import platform_name
from registry.errors import UnavailableError, UnsupportedError
from registry.execution.executor import Executor
from registry.execution.fingerprints import fingerprint
from registry.execution.releases import Release
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.project.app_check import DEFAULT_TIMEOUT, AppCheck
from registry.project.settings import Settings
from registry.results.result import FAILS_TODAY, Evidence, Result
from registry.support.digests import digest
from registry.support.findings import Finding
from registry.support.paths import shown_path
from registry.support.secrets import masked, masked_words
from registry.support.wording import abridged, shell_line

_MOST_NAMED = 5


def run_app(
    app: AppCheck,
    releases: Sequence[Release],
    executor: Executor,
    *,
    keep_pythons: bool,
    bounds: Sequence[str] = (),
) -> tuple[list[Result], list[Finding]]:
    """Run an app on each release, one at a time. Nothing is taken from the cache.

    With ``keep_pythons``, a release stays under the Python that it was planned for, if the project
    allows that. ``bounds`` are more limits on the other packages.
    """
    finished: list[tuple[Release, Outcome, Evidence]] = []
    findings, before = [], {}
    try:
        if executor.settings.python:
            raise UnavailableError(
                "an app runs only in an environment that is built for it, and --python builds none"
            )
        with open_runner(app, executor) as runner:
            before = file_digests(app)
            if not bounds:
                origins = ", ".join(runner.needs.origins)
                executor.settings.observer.note(f"{app.subject} is installed from {origins}")
            for backend in dict.fromkeys(release.plugin.name for release in releases):
                sweep = _Sweep(app, runner, executor, keep_pythons, bounds)
                finished += sweep.run([found for found in releases if found.plugin.name == backend])
                findings += sweep.findings
            content = _content(app, before, executor.settings)
    except UnavailableError as error:
        outcome = Outcome("unavailable", masked(str(error)))
        finished = [(release, outcome, Evidence()) for release in releases]
        content = app_content(app, before)
    results = []
    for release, outcome, detail in finished:
        results.append(_result(app, content, release, outcome, detail, executor.settings))
    return results, findings


class _Sweep:
    """The runs of one app on the releases of one backend."""

    def __init__(
        self,
        app: AppCheck,
        runner: Runner,
        executor: Executor,
        keep_pythons: bool,
        bounds: Sequence[str],
    ) -> None:
        self._app, self._runner, self._executor = app, runner, executor
        self._keep_pythons, self._bounds = keep_pythons, bounds
        self._current: Current | None = None
        self.findings: list[Finding] = []

    def run(self, releases: Sequence[Release]) -> list[tuple[Release, Outcome, Evidence]]:
        """Run the project as it is today, unless that is among the releases, and then each one."""
        plugin, family = releases[0].plugin, family_names(releases[0])
        try:
            self._current = self._runner.current(family)
        except UnavailableError as error:
            self._found(f"{self._app.subject} cannot be run today: {error}")
        used = self._installed_member(self._current, plugin) if self._current else None
        if self._current and used is None:
            outcome = Outcome(
                "unavailable",
                f"the project does not install {plugin.project}; name the file, extra or group "
                "that does, or the backends that the app uses",
            )
            return [(release, outcome, Evidence()) for release in releases]

        finished: dict[Release, Outcome] = {}
        observer, name = self._executor.settings.observer, self._app.subject
        with observer.activity(f"Running {name} on {plugin.name}", len(releases)) as advance:
            if (
                self._current
                and used
                and not (self._bounds or any(map(self._is_current, releases)))
            ):
                self._run_current(self._current, used)
            for release in releases:
                self._run_release(release, finished)
                advance()
        runs = []
        for release, outcome in finished.items():
            runs.append((release, outcome, self._evidence(release, outcome)))
        return runs

    def _run_current(self, current: Current, plugin: BackendPlugin) -> None:
        outcome = self._attempt(partial(self._runner.run_current, current, plugin))
        version = (outcome.packages or current.versions).get(plugin.project, "")
        release = f"{plugin.name} {version}".strip()
        if outcome.verdict == "unavailable":
            self._executor.settings.observer.warn(
                f"{self._app.subject} is not checked on {release}, which the project installs "
                f"today: {outcome.message}"
            )
        self._judge_current(release, outcome)

    def _run_release(self, release: Release, finished: dict[Release, Outcome]) -> None:
        try:
            release = self._planned(release)
        except UnsupportedError as error:
            finished[release] = Outcome(error.verdict, error.message)
            return
        except UnavailableError as error:
            finished[release] = Outcome("unavailable", str(error))
            return
        if release in finished:
            return
        # The gate and today's release run as they would be installed, with no bound of ours.
        is_as_installed = self._executor.settings.constraints or self._is_current(release)
        undeclared = [] if is_as_installed else release.plugin.bounds_of(release.version)
        limits = release.limits.adding([*undeclared, *self._bounds])
        outcome = self._attempt(partial(self._runner.run_release, release, limits, self._current))
        if outcome.verdict == "unsupported" and undeclared:
            needs = f" It needs {' and '.join(undeclared)}, and does not declare it."
            outcome = replace(outcome, message=outcome.message + needs)
        finished[release] = outcome
        if self._is_current(release):
            self._judge_current(str(release), outcome)

    def _planned(self, release: Release) -> Release:
        if release.environment is None or release.locked is None:
            raise UnavailableError(release.problem or f"{release} comes from no index")
        preferred = None
        if self._current and not self._keep_pythons:
            preferred = self._current.minor
        planned = under_apps_python(
            release, self._runner.pythons, preferred, self._executor.planner()
        )
        if planned.environment is None:
            raise UnavailableError(planned.problem)
        if self._keep_pythons and planned != release:
            self._executor.settings.observer.warn(
                f"{self._app.subject} needs another Python than the other checks ran under, so "
                "`serve` cannot offer what it passes on; list yours as `pythons` in registry.toml"
            )
        return planned

    def _attempt(self, run: Callable[[], Outcome]) -> Outcome:
        try:
            outcome = run()
        except UnavailableError as error:
            outcome = Outcome("unavailable", str(error))
        return replace(outcome, message=self._runner.masked(outcome.message))

    def _installed_member(self, current: Current, plugin: BackendPlugin) -> BackendPlugin | None:
        """Return the backend, or the variant of it, that the project installs."""
        # A package that comes from an address has no version until it is installed.
        addressed = {demand.name for demand in self._runner.needs.demands if demand.sources}
        for member in installed().family_of(plugin):
            if member.project in current.versions or member.project in addressed:
                return member
        return None

    def _is_current(self, release: Release) -> bool:
        versions = self._current.versions if self._current else {}
        return versions.get(release.plugin.project) == release.version

    def _judge_current(self, release: str, outcome: Outcome) -> None:
        if outcome.verdict in ("pass", "unavailable"):
            return
        last_words = f" ({outcome.tail[-1].strip()})" if outcome.tail else ""
        self._found(
            f"{self._app.subject} already fails on {release}, which the project installs today: "
            f"{outcome.message}{last_words}"
        )

    def _found(self, message: str) -> None:
        fix = "Mend that first: until then, a failure on another release may not be due to it."
        place = shown_path(self._app.folder)
        finding = Finding(
            FAILS_TODAY, "warning", place, None, self._runner.masked(message).rstrip("."), fix
        )
        self.findings.append(finding)

    def _evidence(self, release: Release, outcome: Outcome) -> Evidence:
        detail = Evidence(current=self._is_current(release))
        if outcome.tail:
            detail["tail"] = outcome.tail
        if outcome.packages:
            detail["packages"] = dict(sorted(outcome.packages.items()))
        if outcome.moved is not None:
            detail["moved"] = outcome.moved
        return detail


def _content(app: AppCheck, before: Mapping[str, str], settings: Settings) -> str:
    """Identify what was run. If files changed meanwhile, no state of the project will match it."""
    after, content = file_digests(app), app_content(app, before)
    changed = [name for name in sorted({*before, *after}) if before.get(name) != after.get(name)]
    if not changed:
        return content
    advice = ", so `report` and `serve` take its results as stale; if the command writes that, "
    advice += "ignore it in git or list it under `ignore`"
    settings.observer.warn(
        f"{abridged(changed, _MOST_NAMED)} changed while {app.subject} ran"
        + (advice if app.is_listed else "")
    )
    return digest(content, "changed")


def _result(
    app: AppCheck,
    content: str,
    release: Release,
    outcome: Outcome,
    detail: Evidence,
    settings: Settings,
) -> Result:
    return Result(
        backend=release.plugin.name,
        version=release.version,
        subject=app.subject,
        kind="app",
        verdict=outcome.verdict,
        message=outcome.message,
        detail=detail,
        options=release.options,
        platform=platform_name(),
        python=release.environment.python_version if release.environment else "",
        wheels=release.wheels,
        fingerprint=fingerprint(release.plugin, release.options, content),
        checked=f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}",
        rerun=_rerun(app, release, settings),
    )


def _rerun(app: AppCheck, release: Release, settings: Settings) -> str:
    words = ["registry", "check-app", "--backend", release.target]
    for file in settings.constraints:
        words += ["-c", str(file)]
    if app.is_listed:
        return shell_line([*words, "--app", app.subject])
    for path in app.requirements:
        words += ["-r", shown_path(path)]
    for option, names in {"--extra": app.extras, "--group": app.groups}.items():
        for name in names:
            words += [option, name]
    if app.timeout != DEFAULT_TIMEOUT:
        words += ["--timeout", f"{app.timeout:g}"]
    return shell_line([*words, "--", *masked_words(app.command)])
