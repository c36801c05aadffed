"""No pin, green gate or verified index admits a release that has not passed.

Resolving, planning, storing, pinning and serving are real. Only the workers are stood in for, by
a table of verdicts, so that many histories can be tried. They are drawn evenly, from fixed seeds:
a history takes seconds, and Hypothesis would spend so few examples on the simplest ones.
"""

import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from itertools import count
from random import Random

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import registry
from registry import ModelCheck, Settings
from registry.execution.local import LocalExecutor
from registry.suites.catalogue import select_cases
from registry.support.home import cache_folder
from tests.helpers.index import serving
from tests.helpers.server import server_thread
from tests.helpers.toy import ToyProject

VERSIONS = ["1.1.0", "1.1.1", "1.1.2", "1.2.0", "1.3.0", "1.3.1", "2.0.0"]
MODELS = {"a.onnx": "Neg", "b.onnx": "Abs"}
FAULTS = ["a.onnx", "a.onnx", "b.onnx", "b.onnx", "needs helper<2", "unavailable"]
TARGETS = [">=1", "<2", "<2", "<2", "<1.3", ">=1.2", "==1.1.0||==1.3.1"]


@dataclass(frozen=True)
class Command:
    verb: str
    model: str
    target: str
    loosened: str
    is_hiding: bool


def draw_commands(random, has_manifest):
    verbs = ["pin", "pin", "pin", "gate", "gate", "check-model"]
    if has_manifest:
        verbs += ["check", "check", "check --pin", "check --pin"]
    commands = []
    for _ in range(4):
        command = Command(
            verb=random.choice(verbs),
            model=random.choice(list(MODELS)),
            target=random.choice(TARGETS),
            loosened=random.choice(["", "tolerance", "tolerance", "option"]),
            is_hiding=random.random() < 0.5,
        )
        commands.append(command)
    return commands


class World:
    def __init__(self, project, faults, hidden):
        self.project, self.faults, self.hidden = project, faults, hidden
        self.passes, self.met, self.pinned_models = set(), set(), set()
        self.clock, self.seen = count(), set()

    def run(self, jobs, advance):
        """Stand in for the workers, and write down each strict pass."""
        results = {}
        for job in jobs:
            release, name = job.release, job.subject.name
            fault, helper = self.faults[release.version], release.dependencies.get("helper")
            check = getattr(job.subject, "check", None)
            is_loose = release.options["mode"] == "fancy" or bool(check and check.atol)
            verdict = "pass"
            if fault == "unavailable" or release.problem:
                verdict = "unavailable"
            elif (fault == name and not is_loose) or (fault == "needs helper<2" and helper > "2"):
                verdict = "mismatch"
            if verdict == "pass" and not is_loose:
                self.passes.add((release.version, name, helper))
            # Only the cache, which this stands in for, keeps a failure that is another package's.
            if verdict == "pass" or fault == name:
                self.met.add(release.version)
            moment = datetime(2025, 1, 1) + timedelta(seconds=next(self.clock))
            results[job] = job.result(verdict, "drawn", checked=f"{moment:%Y-%m-%dT%H:%M:%SZ}")
        return results

    def do(self, verb, model, target, loosened, is_hiding):
        options = {"mode": "fancy"} if loosened == "option" else {}
        check = ModelCheck(model, backends=[f"toy{target}"])
        if verb == "gate":
            return self.gate(check, target.partition("||")[0], is_hiding)
        if verb in ("check", "check --pin"):
            pin, models = "pin" in verb, {"a.onnx"}
            report = registry.check(
                backends=check.backends, pin=pin, settings=Settings(options=options)
            )
        else:
            check = replace(check, atol=1.0 if loosened == "tolerance" else None)
            models = (
                {model, "a.onnx"} if (self.project.folder / "registry.toml").exists() else {model}
            )
            checks = [replace(check, path=path) for path in sorted(models)]
            report = registry.check_model(
                checks, pin=verb == "pin", settings=Settings(options=options)
            )
        if report.pinned:
            self.seen.add("a pin")
            self.pinned_models |= models
            self.require_sound(self.project.pin(), self.pinned_models, is_hiding)
        return None

    def gate(self, check, specifier, is_hiding):
        (self.project.folder / "r.txt").write_text(f"toy-runtime{specifier}")
        met = set(self.met)
        report = registry.check_model([check], settings=Settings(constraints=["r.txt"]))
        if report.exit_code == 0:
            self.seen.add("a green gate")
        unseen = self.hidden - met if is_hiding else set()
        for version in Requirement(f"a{specifier}").specifier.filter(set(self.faults) - unseen):
            assert report.exit_code or (version, check.path, "2.0") in self.passes

    def require_sound(self, lines, models, is_hiding):
        limits = {line.name: line.specifier for line in map(Requirement, lines)}
        helper = "1.0" if "helper" in limits else "2.0"
        admitted = sorted(map(Version, limits["toy-runtime"].filter(self.faults)))
        for version in map(str, admitted):
            # Nothing tells a hidden last patch that was never met from one that is yet to come.
            series = [x for x in admitted if x.release[:2] == Version(version).release[:2]]
            later = {str(x) for x in series if x >= Version(version)}
            if is_hiding and later <= self.hidden - self.met and series[0] < Version(version):
                continue
            assert all((version, model, helper) in self.passes for model in models), (
                version,
                lines,
            )


def explore(toy, tmp_path, monkeypatch, histories):
    for module in ("required", "check"):
        monkeypatch.setattr(
            f"registry.checks.{module}.select_cases", lambda _: select_cases(["signs"])
        )
    toy.helper("1.0", uploaded="2019-01-01"), toy.helper("2.0")
    versions = {toy.release(version, requires=["helper"]): version for version in VERSIONS}
    (solved := tmp_path / "solved").mkdir()
    seen = set()
    with serving() as hiding:
        for seed in range(histories):
            random, folder = Random(seed), tmp_path / f"history-{seed}"
            faults = dict.fromkeys(VERSIONS, "")
            for version in random.sample(VERSIONS, 3):
                faults[version] = random.choice(FAULTS)
            hidden = set(random.sample(VERSIONS, random.randint(1, 3)))
            has_manifest = random.random() < 0.5
            commands = draw_commands(random, has_manifest)
            print(f"History {seed}:", faults, hidden, has_manifest, *commands, sep="\n")  # noqa: T201

            # Stored results would give hidden versions away, so histories share only solutions.
            monkeypatch.setenv("REGISTRY_HOME", str(folder / "home"))
            shutil.copytree(solved, cache_folder("solutions"), dirs_exist_ok=True)
            hiding.files = {
                name: file
                for name, file in toy.index.files.items()
                if versions.get(name) not in hidden
            }
            world = World(ToyProject(folder, toy.index), faults, hidden)
            play(world, commands, has_manifest, hiding, monkeypatch)
            seen |= world.seen
            for path in cache_folder("solutions").glob("*.solved"):
                shutil.copy(path, solved)
    assert seen == {"a pin", "a green gate", "an offer"}


def play(world, commands, has_manifest, hiding, monkeypatch):
    project = world.project
    for model, operator in MODELS.items():
        project.model(model, [operator])
    if has_manifest:
        project.manifest('[backends.toy]\n[[models]]\npath = "a.onnx"')
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(LocalExecutor, "run", lambda _, *given: world.run(*given))
    for command in commands:
        monkeypatch.setenv("UV_DEFAULT_INDEX", (hiding if command.is_hiding else project.index).url)
        with suppress(registry.RegistryError):
            world.do(**asdict(command))
    if has_manifest:
        monkeypatch.setenv("UV_DEFAULT_INDEX", project.index.url)
        require_sound_index(world)
        world.do("check", "a.onnx", "<2", loosened="", is_hiding=False)
        require_sound_index(world)


def require_sound_index(world):
    with server_thread(world.project.folder) as server:
        offered, helper = server.versions(), server.versions("helper")[-1]
        lines = [
            line.partition("  #")[0] for line in server.get("/constraints.txt").text.splitlines()
        ]
    for version in offered:
        assert all((version, name, helper) in world.passes for name in ("a.onnx", "signs/abs"))
    if lines:
        world.require_sound(lines, ["a.onnx"], is_hiding=False)
    if offered:
        world.seen.add("an offer")


def test_nothing_admits_a_release_without_a_pass(toy, tmp_path, monkeypatch):
    explore(toy, tmp_path, monkeypatch, 12)


@pytest.mark.stress
@pytest.mark.thorough
def test_nor_in_many_more_histories(toy, tmp_path, monkeypatch):
    explore(toy, tmp_path, monkeypatch, 80)
