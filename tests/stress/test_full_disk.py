"""A small disk of the commands' own, which fills at some moment of their work."""

import shutil
import subprocess

import pytest

from tests.helpers.arena import JSON, reused, truth, verdicts
from tests.helpers.launcher import NAMESPACE, launching
from tests.helpers.toy import PLUGIN

pytestmark = pytest.mark.stress
MOMENTS = 6
CAUSES = ("No space left", "disk is full", "disk full")


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, "true"]).returncode:
        pytest.skip("a private disk cannot be mounted here")
    with launching(tmp_path_factory.mktemp("logs"), PLUGIN, *NAMESPACE) as running:
        yield running


def fillings(arena, disk, whole, count=MOMENTS):
    """From the first of a whole run's steps on, with no room left or a little."""
    for number in range(count):
        step = number and int((number + arena.random.random()) * len(whole.steps) / count)
        yield {"fill": str(disk), "step": step, "calls": 0, "room": number % 2 * 3 * 4096}


def says_why(run):
    return any(cause in run.stderr + run.stdout for cause in CAUSES)


def assert_true_or_unavailable(run):
    """Returns whether anything went unchecked."""
    found = verdicts(run) if run.stdout else {}
    checked = {cell: verdict for cell, verdict in found.items() if verdict != "unavailable"}
    assert checked.items() <= truth().items(), run.stdout
    assert run.code == (1 if "mismatch" in checked.values() else 3), run.stderr
    assert checked == truth() or says_why(run), run.stderr + run.stdout
    return checked != truth()


@pytest.mark.thorough
def test_a_cold_home(arena, monkeypatch):
    arena.succeed("resolve")
    monkeypatch.setenv("UV_CACHE_DIR", str(arena.home / "uv"))
    disk, stopped = arena.launcher.mount(arena.home), 0
    whole = arena.check()
    for blow in fillings(arena, arena.home, whole):
        arena.forget(*disk.iterdir())
        stopped += assert_true_or_unavailable(arena.run("check", *JSON, blow=blow))
        (disk / "filler").unlink(missing_ok=True)
        assert arena.check().stderr == ""
        assert not list(disk.rglob(".*registry-tmp"))
    assert stopped


def test_a_warm_home_keeps_its_results_and_says_that_it_takes_no_more(arena):
    arena.succeed("resolve")
    disk, warned = arena.launcher.mount(arena.home), 0
    arena.check()
    for blow in fillings(arena, arena.home, arena.check("--fresh")):
        run = arena.run("check", "--fresh", *JSON, blow=blow)
        assert_true_or_unavailable(run)  # A model's samples need room.
        warned += "results are not being kept" in run.stderr and says_why(run)
        assert verdicts(arena.run("report", *JSON)) == truth()
        (disk / "filler").unlink(missing_ok=True)
        again = arena.check()
        assert (reused(again), again.stderr) == ({True}, "")
    assert warned


def test_pruning_makes_room(arena):
    arena.succeed("resolve")
    disk = arena.launcher.mount(arena.home)
    arena.check()
    arena.succeed(
        "cache", "prune", blow={"fill": str(arena.home), "step": 0, "calls": 0, "room": 0}
    )
    assert (disk / "filler").exists()
    assert not list(disk.glob("cache/environments/toy*"))


def test_the_temporary_folder(arena):
    arena.succeed("resolve"), arena.check()
    disk, stopped = arena.launcher.mount(arena.temporary), 0
    for blow in fillings(arena, arena.temporary, arena.check("--fresh"), 4):
        run = arena.run("check", "--fresh", *JSON, blow=blow)
        stopped += assert_true_or_unavailable(run) or says_why(run)
        (disk / "filler").unlink(missing_ok=True)
        assert not [x for x in disk.iterdir() if x.suffix != ".lock"]
        assert arena.stored() == (len(truth()), len(truth()))
    assert stopped


def test_a_backend_that_finds_its_disk_full_is_not_blamed(arena):
    arena.release("1.0", neg="open('/dev/full', 'wb', 0).write(b'x')")
    run = arena.run("check-backend", "toy==1.0", "--suite", "signs/neg", *JSON)
    assert (run.code, set(verdicts(run).values()), says_why(run)) == (3, {"unavailable"}, True)


@pytest.mark.parametrize("kept", ["registry.lock", "constraints.txt", "packages-lock.json"])
def test_the_project(arena, game, kept):
    arena.succeed("resolve")
    folder = game.packages if kept.endswith("json") else arena.toy.folder
    command, old = {
        "registry.lock": (["resolve"], arena.toy.lock.read_text().replace(">=1", ">=0")),
        "constraints.txt": (["check", "--pin"], "requests<3\n"),
        "packages-lock.json": (["resolve", game.root], '{"dependencies": {}}'),
    }[kept]
    (folder / kept).write_text(old)
    disk = arena.launcher.mount(folder)
    names = {*disk.iterdir()}
    full = arena.run(*command, blow={"fill": str(folder), "step": 0, "calls": 0, "room": 0})
    assert (full.code, (disk / kept).read_text()) == (3, old)
    assert f"{kept}: cannot be written: No space left on device" in full.stderr
    (disk / "filler").unlink()
    assert {*disk.iterdir()} == names
    assert "error" not in arena.run(*command).stderr
    assert (disk / kept).read_text() != old
