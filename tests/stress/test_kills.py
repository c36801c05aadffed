"""200 kills, each at a random moment of a command's work, and what the next command finds."""

import os
import signal
import threading
from contextlib import suppress
from itertools import count

import httpx
import pytest

from tests.helpers.arena import JSON, SUBJECTS, truth, verdicts, wait_for

pytestmark = pytest.mark.stress
KILLS = {"python": 32, "unity": 32, "pages": 28, "build": 32, "check": 24, "pin": 24, "wheel": 28}
WAYS = [
    {"signal": signal.SIGKILL},
    {"signal": signal.SIGKILL, "group": True},
    {"signal": signal.SIGTERM},
    {"signal": signal.SIGINT, "group": True},
]
OLD_PIN = b"requests<3\n"


@pytest.fixture(autouse=True)
def fewer_if_brief(request, monkeypatch):
    for name in KILLS if request.config.getoption("brief") else ():
        monkeypatch.setitem(KILLS, name, 2 * len(WAYS))


def kills(arena, name, attempt, first_step=None):
    """Yield after each attempt, until enough were cut short between their first step and their end.

    Half fall at any time. Half fall just after a step, since a write is over in a millisecond.
    """
    attempt(None)  # The first run has steps that no later one has.
    whole, landed, pick = attempt(None), 0, arena.random
    first = whole.steps.index(first_step) if first_step else 0
    for attempts in count():
        assert attempts < 20 + 4 * KILLS[name], f"only {landed} kills fell during the work"
        way = WAYS[landed % len(WAYS)]
        if attempts < len(WAYS):  # The last file written is the one that the user keeps.
            last = max(n for n, step in enumerate(whole.steps) if step == "open")
            moment = {"step": last, "calls": pick.randrange(3)}
        elif landed // len(WAYS) % 2:
            moment = {"step": first, "seconds": pick.uniform(0, whole.seconds)}
        else:
            moment = {"step": pick.randrange(first, len(whole.steps)), "calls": pick.randrange(8)}
        run = attempt(way | moment)
        # A server that is told to stop exits with 0.
        gently = 0 if name == "wheel" else 130
        stopped = -signal.SIGKILL if way["signal"] == signal.SIGKILL else gently
        assert run.code in (stopped, whole.code), run.stderr
        assert "error" not in run.stderr
        landed += run.struck and run.code == stopped
        yield
        # A leftover goes when its folder is next written to.
        assert len(left := arena.leftovers()) <= 2, left
        if landed == KILLS[name]:
            return


@pytest.mark.thorough
def test_there_are_200():
    assert sum(KILLS.values()) == 200


def test_resolving_python(arena):
    lock, manifest = arena.toy.lock, (arena.toy.folder / "registry.toml").read_text()
    arena.toy.manifest(manifest.replace(">=1", "==1.0"))
    arena.succeed("resolve")
    old = lock.read_bytes()
    arena.toy.manifest(manifest)
    arena.succeed("resolve")
    new = lock.read_bytes()

    def attempt(blow):
        lock.write_bytes(old), arena.forget("cache", arena.uv_cache)
        return arena.run("resolve", blow=blow)

    for _ in kills(arena, "python", attempt):
        assert lock.read_bytes() in (old, new)
        assert arena.succeed("resolve").stderr == ""
        assert (lock.read_bytes(), arena.leftovers()) == (new, [])


def test_resolving_unity(arena, game):
    old = game.locked({}).lock.read_bytes()
    arena.succeed("resolve", game.root)
    new = game.lock.read_bytes()

    def attempt(blow):
        game.lock.write_bytes(old), arena.forget("cache")
        return arena.run("resolve", game.root, blow=blow)

    for _ in kills(arena, "unity", attempt):
        assert game.lock.read_bytes() in (old, new)
        arena.succeed("resolve", game.root)
        assert (game.lock.read_bytes(), arena.leftovers(game.root)) == (new, [])


def test_downloading_pages(arena, game):
    for versions in game.server.packages.values():
        versions["1.0.0"]["description"] = "long " * 400_000
    game.ask({"com.x.a": "1.0.0", "com.x.c": "1.0.0"})
    arena.succeed("resolve", game.root)
    right = game.lock.read_bytes()

    def attempt(blow):
        game.lock.unlink(missing_ok=True), arena.forget("cache")
        return arena.run("resolve", game.root, blow=blow)

    for _ in kills(arena, "pages", attempt):
        if (offline := arena.run("resolve", game.root, "--offline")).code:
            assert (offline.code, "without --offline" in offline.stderr) == (3, True)
            arena.succeed("resolve", game.root)
        assert game.lock.read_bytes() == right


def test_building(arena):
    arena.succeed("resolve")
    command = ("check-backend", "toy==1.1", "--suite", "signs/neg", *JSON)

    def attempt(blow):
        arena.forget(*arena.home.glob("cache/environments/toy*"), "results.sqlite", arena.uv_cache)
        return arena.run(*command, blow=blow)

    for _ in kills(arena, "build", attempt):
        arena.stored()
        again = arena.run(*command)
        assert (verdicts(again), again.stderr) == (truth(["1.1"], ["signs/neg"]), "")


@pytest.mark.parametrize(("name", "flags"), [("check", []), ("pin", ["--pin"])])
def test_checking(arena, name, flags):
    arena.succeed("resolve")
    arena.constraints.write_bytes(OLD_PIN)
    arena.check(*flags)
    lock, pinned, cells = arena.toy.lock.read_bytes(), arena.constraints.read_bytes(), len(truth())
    kept = (arena.home / "results.sqlite").read_bytes()

    def attempt(blow):
        arena.forget("cache/models", "cache/suites", "results.sqlite-journal")
        arena.constraints.write_bytes(OLD_PIN)
        (arena.home / "results.sqlite").write_bytes(kept)
        return arena.run("check", "--fresh", *flags, blow=blow)

    for _ in kills(arena, name, attempt):
        assert arena.stored() == (cells, cells)
        assert arena.constraints.read_bytes() in (OLD_PIN, pinned)
        assert arena.check(*flags).stderr == ""
        assert (arena.toy.lock.read_bytes(), arena.constraints.read_bytes()) == (lock, pinned)
    arena.check("--fresh", *flags)  # This writes wherever a killed run did.
    assert not [x for x in arena.leftovers() if arena.home not in x.parents]


def test_serving_a_wheel(arena):
    name = arena.toy.index.add("data", "1.0", files={"data.bin": "0123456789" * 800_000})
    right = arena.toy.index.files[name]

    def serve(blow=None):
        """The run, and what a client received."""
        received, late = [], []

        def fetch(pid, log):
            wait_for((log / "stdout").read_text)
            words = (log / "stdout").read_text().split()
            address = next(x for x in words if x.startswith("http://127.0.0.1:")).rstrip("/")
            with suppress(httpx.HTTPError):
                received.append(
                    client.get(f"{address}/files/data/{name}").raise_for_status().content
                )
            late.append(not (log / "struck").exists())
            os.kill(pid, signal.SIGKILL if late[0] else 0)

        run = arena.run("serve", "--port", 0, blow=blow, meanwhile=fetch)
        run.struck = not late[0]
        return run, received

    def attempt(blow):
        arena.forget(f"cache/files/{right.sha256}")
        run, received = serve(blow)
        assert received in ([], [right.content])
        return run

    with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
        for _ in kills(arena, "wheel", attempt, first_step="socket.connect"):
            assert all(
                x.read_bytes() == right.content for x in arena.home.glob("cache/files/[!.]*")
            )
            assert serve()[1] == [right.content]
            assert not list(arena.home.glob("cache/files/.*"))


@pytest.mark.parametrize("who", ["uv", "a worker's child"])
def test_what_would_wait_for_ever_ends_with_a_killed_command(arena, tmp_path, monkeypatch, who):
    """The launcher fails any run that leaves a process behind."""
    waiting, released = tmp_path / "waiting", threading.Event()
    if who != "uv":
        child = f"subprocess.run(['sh', '-c', 'touch {waiting}; sleep 600'])"
        arena.release("1.0", on_import=f"import subprocess; {child}")
    arena.succeed("resolve")
    if who == "uv":
        arena.forget(arena.uv_cache)
        answer = arena.toy.index.answer

        def stall(path, headers):
            if headers["User-Agent"].startswith("uv/"):
                waiting.touch(), released.wait(120)
            return answer(path, headers)

        monkeypatch.setattr(arena.toy.index, "answer", stall)

    def kill(pid, _):
        wait_for(waiting.exists)
        os.kill(pid, signal.SIGKILL)

    run = arena.run("check-backend", "toy==1.0", "--suite", SUBJECTS[0], meanwhile=kill)
    released.set()
    assert run.code == -signal.SIGKILL
