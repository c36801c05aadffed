from contextlib import ExitStack
from dataclasses import replace

import pytest

from registry.checks.required import required_checks
from registry.project.project import find_project
from registry.results import history
from registry.results.result import Result
from registry.results.store import Store
from registry.suites.catalogue import select_cases
from registry.support.observer import Observer
from tests.helpers.server import server_thread

MANIFEST = '[backends.toy]\nversions = ">=1"\n\n[[models]]\npath = "model.onnx"\n'


class Team(Observer):
    """A toy project with one model, whose results are written down instead of being run."""

    def __init__(self, toy, stack):
        self.toy, self.index, self.folder, self._stack = toy, toy.index, toy.folder, stack
        self.packages = toy.folder / "packages"
        self.packages.mkdir()
        self.warnings, self.notes = [], []
        toy.model()
        self.manifest()

    def warn(self, message):
        self.warnings.append(message)

    def note(self, message):
        self.notes.append(message)

    def manifest(self, more=""):
        self.toy.manifest(MANIFEST + more)

    def serve(self, **options):
        server = server_thread(self.folder, packages=self.packages, observer=self, **options)
        return self._stack.enter_context(server)

    def publish(self, version, tag="py3-none-any", **options):
        return self.index.add("toy-runtime", version, tag=tag, **options)

    def record(self, *filenames, verdicts=None, today=None, **fields):
        """A pass of everything on those wheels, but for ``verdicts``; None leaves a subject out."""
        asked = required_checks(find_project(self.folder))["toy"]
        files = self.index.files
        hashes = sorted(f"sha256:{files[name].sha256}" for name in filenames if name in files)
        trial = {"bounds": [], "shared": [], "newest": {"numpy": "2.0"}, "pythons": ">=3.10"}
        results = [
            Result(
                backend="toy",
                version=filenames[0].split("-")[1],
                subject=subject,
                kind="case" if subject.startswith("signs/") else "model",
                verdict=verdict,
                message="as written",
                detail={"today": trial | (today or {})},
                options={"mode": "plain"},
                platform="linux-x86_64",
                python="3.11.7",
                wheels=tuple(hashes),
                fingerprint=min(fingerprints),
                checked="2025-01-01T00:00:00Z",
            )
            for subject, fingerprints in asked.items()
            if (verdict := (verdicts or {}).get(subject, "pass"))
        ]
        store = Store()
        history.record(store, self.folder, [replace(each, **fields) for each in results])


@pytest.fixture
def team(toy, monkeypatch):
    """Its only default suite is the toy's own, which takes no time to build."""
    monkeypatch.setattr("registry.checks.required.select_cases", lambda _: select_cases(["signs"]))
    with ExitStack() as stack:
        yield Team(toy, stack)
