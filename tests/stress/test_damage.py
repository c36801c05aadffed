"""Each kind of file in the cache, damaged in each way."""

import os
import shutil
import sys
from pathlib import Path
from random import Random

import pytest

from registry.environments import interpreters
from registry.packages import uv
from registry.support.observer import SILENT
from tests.helpers.arena import JSON, SUBJECTS, truth, verdicts
from tests.helpers.server import server_thread

pytestmark = pytest.mark.stress
DAMAGES = ("truncated", "flipped", "zeroed", "deleted", "a folder")


def damage(path, how, random):
    """In place, and with the file's times kept, as a failing disk would leave it."""
    if path.is_symlink() or how in ("deleted", "a folder"):
        path.unlink()  # What a link leads to is not ours to damage.
        if how != "deleted":
            path.mkdir() if how == "a folder" else path.symlink_to("nowhere")
        return
    data, status = bytearray(path.read_bytes()), path.stat()
    if how == "flipped":
        # One digit for another is what a parser is least likely to notice.
        digits = [n for n, byte in enumerate(data) if chr(byte) in "0123456789"]
        for position in random.sample(digits, min(3, len(digits))) or [len(data) // 2]:
            data[position] ^= 1
    path.write_bytes(
        {"truncated": data[: len(data) // 2], "zeroed": bytes(len(data))}.get(how, data)
    )
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def damaged(random, folder, pattern, damages=DAMAGES):
    """Yields once the files have been damaged in each way."""
    for how in damages:
        paths = [x for x in folder.glob(pattern) if x.is_file() and x.stat().st_size]
        assert paths, f"{pattern} did not come back"
        for path in paths:
            damage(path, how, random)
        yield how


def silently_replace(path, old, new):
    status, data = path.stat(), path.read_bytes()
    assert (old in data, len(old)) == (True, len(new))
    path.write_bytes(data.replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("pattern", ["solutions/*", "suites/*", "suites/models/*", "models/*"])
@pytest.mark.thorough
def test_what_a_check_has_worked_out(arena, pattern):
    arena.toy.manifest((arena.toy.folder / "registry.toml").read_text().replace(">=1", "==1.0"))
    arena.succeed("resolve")

    def check():
        """Release 1.1 is not locked, so its solution is cached too."""
        arena.forget("results.sqlite")
        command = "check-model" if pattern == "models/*" else "check-backend"
        targets = ["--backend", "toy>=1"] if pattern == "models/*" else ["toy>=1"]
        run = arena.run(command, *targets, *JSON)
        subjects = SUBJECTS[-1:] if pattern == "models/*" else SUBJECTS[:-1]
        assert (verdicts(run), run.stderr) == (truth(subjects=subjects), ""), run.stdout
        return [(x["wheels"], x["fingerprint"], x["message"]) for x in run.json["results"]]

    right = check()
    for _ in damaged(arena.random, arena.home / "cache", pattern):
        assert check() == right


@pytest.mark.parametrize("pattern", ["http/*", "git/*"])
def test_what_resolve_has_fetched(arena, game, pattern):
    arena.succeed("resolve", game.root)
    right = game.lock.read_bytes()
    for _ in damaged(arena.random, arena.home / "cache", pattern):
        game.lock.unlink()
        if (offline := arena.run("resolve", game.root, "--offline")).code:
            assert (offline.code, "without --offline" in offline.stderr) == (3, True)
            arena.succeed("resolve", game.root)
        assert game.lock.read_bytes() == right


def test_what_is_known_of_an_interpreter(home, monkeypatch):
    monkeypatch.setattr(interpreters, "_running_interpreter", lambda: None)
    monkeypatch.setenv("PATH", str(Path(sys.executable).resolve().parent))

    def find():
        return interpreters.find_interpreter(
            [sys.version_info.minor], offline=True, observer=SILENT
        )

    right = find()
    assert right.build == sys.version
    for _ in damaged(Random(0), home, "cache/interpreters/*"):
        assert find() == right


@pytest.mark.parametrize("hashes", [True, False])
@pytest.mark.thorough
def test_what_serve_has_fetched(arena, hashes):
    arena.toy.index.hashes = hashes
    name = arena.toy.index.add("data", "1.0")

    def fetch():
        with server_thread(arena.toy.folder) as server:
            assert server.get(f"/files/data/{name}").content == arena.toy.index.files[name].content

    fetch()
    for _ in damaged(arena.random, arena.home / "cache", "files/*"):
        fetch()


ONE = ("check-backend", "toy==1.1", "--fresh", *JSON)
ONE_TRUTH = truth(["1.1"], SUBJECTS[:-1])
SOME = ("zeroed", "a folder")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("pattern", "damages"),
    [
        ("lib/*/site-packages/toy_runtime.py", DAMAGES),
        ("lib/*/site-packages/__pycache__/toy_runtime*", DAMAGES),
        ("lib/*/site-packages/borrowed.pth", SOME),
        ("bin/python", SOME),
        ("pyvenv.cfg", SOME),
        ("registry-*", DAMAGES),
    ],
)
def test_an_environment(arena, pattern, damages):
    arena.succeed("resolve"), arena.run(*ONE)
    for _ in damaged(arena.random, arena.home / "cache/environments", f"toy*/{pattern}", damages):
        run = arena.run(*ONE)
        assert verdicts(run) == ONE_TRUTH, run.stdout
        arena.stored()
    assert len(arena.succeed("cache", *JSON).json["environments"]) == 1


@pytest.mark.parametrize("pattern", ["toy_runtime.py", "toy_runtime.*.pyc"])
def test_an_environment_that_still_runs_gives_no_false_alarm(arena, pattern):
    arena.succeed("resolve"), arena.check()
    (environment,) = arena.home.glob("cache/environments/toy-1.0-*")
    silently_replace(next(environment.rglob(pattern)), b"clip", b"clap")
    if pattern.endswith(".py"):
        shutil.rmtree(next(environment.rglob("__pycache__")))
    arena.check("--fresh")
    arena.forget("cache/environments")  # uv's cache may share the damaged file.
    arena.check("--fresh")


def test_a_damaged_baseline_is_not_believed(arena):
    command = ("check-model", "--baseline", "toy==1.0", "--backend", "toy==1.1", "--fresh", *JSON)
    arena.succeed("resolve"), arena.run(*command)
    (environment,) = arena.home.glob("cache/environments/toy-1.0-*")
    silently_replace(next(environment.rglob("toy_runtime.py")), b"-x", b"+x")
    shutil.rmtree(next(environment.rglob("__pycache__")))
    assert verdicts(arena.run(*command)) == truth(["1.1"], ["model.onnx"])


def test_an_environment_that_was_upgraded_by_hand_gives_no_false_pass(arena):
    arena.succeed("resolve"), arena.run(*ONE)
    (python,) = arena.home.glob("cache/environments/toy-1.1-*/bin/python")
    uv.as_configured("pip", "install", "--python", str(python), "toy-runtime==1.0")
    run = arena.run(*ONE)
    assert verdicts(run) == ONE_TRUTH
    assert "toy-runtime 1.1 is missing" in run.stderr


def test_a_wheel_that_lists_a_wrong_hash_is_built_again_only_once(arena):
    arena.release("1.1", neg="+x", salt=b"wrong")
    assert verdicts(arena.run(*ONE)) == ONE_TRUTH
    run = arena.run(*ONE)
    assert (verdicts(run), run.stderr) == (ONE_TRUTH, "")


def test_an_environment_deleted_during_a_check_is_not_blamed(arena, tmp_path):
    (once := tmp_path / "once").touch()
    neg = f"os.path.exists({str(once)!r}) and vanish() or -x"
    vanish = f"def vanish(): os.unlink({str(once)!r}), shutil.rmtree(sys.prefix), 1 / 0"
    arena.release("1.0", neg=neg, on_import=f"import os, shutil, sys\n{vanish}")
    run = arena.succeed("check-backend", "toy==1.0", "--suite", "signs/neg")
    assert (once.exists(), run.stderr.count("is built again")) == (False, 1)


def test_a_cache_restored_with_other_times_is_not_built_again(arena, tmp_path):
    arena.succeed("resolve"), arena.run(*ONE)
    folder = arena.home / "cache/environments"
    shutil.copytree(folder.rename(tmp_path / "saved"), folder, True, copy_function=shutil.copy)
    arena.forget(arena.uv_cache)
    for _ in range(2):
        run = arena.run(*ONE, "--offline")
        assert (verdicts(run), run.stderr) == (ONE_TRUTH, "")


@pytest.mark.thorough
@pytest.mark.parametrize("pattern", ["archive*/*/*.p*", "archive*/*/*-info/*", "[sw]*/**/*"])
def test_uvs_cache(arena, pattern):
    arena.succeed("resolve"), arena.run(*ONE)
    sound = shutil.copytree(arena.uv_cache, arena.uv_cache.with_name("sound"), symlinks=True)
    for _ in damaged(arena.random, arena.uv_cache, pattern, ("truncated", "flipped", "deleted")):
        arena.forget("cache/environments")
        run = arena.run(*ONE)
        if verdicts(run) != ONE_TRUTH:  # uv refuses its cache, and no backend is blamed.
            assert (run.code, set(verdicts(run).values())) == (3, {"unavailable"}), run.stdout
            uv.as_configured("cache", "clean")
            assert verdicts(arena.run(*ONE)) == ONE_TRUTH
        arena.forget(arena.uv_cache)
        shutil.copytree(sound, arena.uv_cache, symlinks=True)


def test_the_store(arena):
    arena.succeed("resolve"), arena.check()
    for _ in damaged(
        arena.random, arena.home, "results.sqlite", ("truncated", "zeroed", "deleted")
    ):
        report = arena.run("report", *JSON)
        assert "1.1" not in (report.json["safe"].get("toy") or "")
        arena.check()
        assert verdicts(arena.run("report", *JSON)) == truth()
