"""One subject on one release."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from registry.environments.machine import platform_name
from registry.execution.fingerprints import fingerprint
from registry.execution.releases import Release
from registry.execution.subject import Subject
from registry.hooks.backends import flat_options
from registry.project.settings import Settings
from registry.results.result import Result
from registry.support.wording import shell_line

# Starting another worker costs about as much as one model, or this many cases.
_CASES_PER_WORKER = 50


@dataclass(frozen=True)
class Job:
    release: Release
    subject: Subject

    @property
    def files(self) -> list[Path]:
        """List the files that another machine needs to run it."""
        return self.subject.files

    @property
    def configured(self) -> Release:
        """Return the release with the subject's own options, which is what a worker must run."""
        return self.release.with_options(self.subject.options)

    def result(self, verdict: str, message: str, **fields: Any) -> Result:
        """Describe a verdict that was reached on this machine."""
        release, subject = self.release, self.subject
        return Result(
            backend=release.plugin.name,
            version=release.version,
            subject=subject.name,
            kind=subject.kind,
            verdict=verdict,
            message=message,
            oracle=subject.oracle,
            operators=subject.operators,
            options=release.options,
            platform=platform_name(),
            python=release.environment.python_version if release.environment else "",
            wheels=release.wheels,
            fingerprint=fingerprint(release.plugin, release.options, subject.content),
            **fields,
        )

    def rerun(self, settings: Settings) -> str:
        """Return the command that runs just this job again."""
        release, plugin = self.release, self.release.plugin
        is_installed = release.locked is None and not release.problem
        words = [*self.subject.command, plugin.name if is_installed else release.target]
        if settings.python:
            words += ["--python", settings.python]
        if release.original:
            for file in settings.constraints:
                words += ["-c", os.fspath(file)]
        given = flat_options(settings.options) | dict(self.subject.options)
        for name, value in plugin.to_repeat(self.configured.options, given).items():
            words += ["--option", f"{name}={value}"]
        if settings.timeout != Settings.timeout:
            words += ["--timeout", f"{settings.timeout:g}"]
        return shell_line(["registry", *words, "--fresh"])


def batches_of(jobs: Iterable[Job], workers: int) -> list[Sequence[Job]]:
    """Group jobs by release and options. Spare workers share a group, if it is large enough."""
    by_release: dict[tuple[Release, Release], list[Job]] = {}
    for job in jobs:
        by_release.setdefault((job.release, job.configured), []).append(job)
    batches: list[Sequence[Job]] = []
    for group in by_release.values():
        models = sum(job.subject.kind == "model" for job in group)
        worthwhile = models + (len(group) - models) // _CASES_PER_WORKER
        shares = max(1, min(workers // len(by_release), worthwhile))
        batches += [group[share::shares] for share in range(shares)]
    return batches
