"""Run real commands, and do something to them at a chosen moment of their work. Linux only.

Each is forked from a process that has done the imports, so no moment falls in Python's start-up.
A step is anything that a command does to the world: a write, a rename, a new process, a
connection, an SQL statement. The launcher adopts whatever a command leaves running.
"""

import ctypes
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

NAMESPACE = ("unshare", "--map-root-user", "--mount")
DISK_SIZE = 8 * 2**20
_IMPORTS = (
    *("filelock", "httpcore", "uvicorn", "registry.cli.main", "registry.cli.output"),
    *("registry.cli.commands.check", "registry.cli.commands.resolve", "encodings.idna", "uv"),
    *("registry.checks.check", "registry.checks.prepare", "registry.checks.report"),
    *("registry.packages.python.solving", "registry.project.manifest"),
    *("registry.packages.unity.resolver", "registry.server.app", "registry.server.running"),
)
_STEPS = {"os.rename", "os.remove", "os.rmdir", "subprocess.Popen", "socket.connect"}
_SET_CHILD_SUBREAPER = 36


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str
    steps: list[str]
    seconds: float
    """From its first step to its last."""
    struck: bool
    """Whether the blow fell while it was at work."""

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


class Launcher:
    def __init__(self, process, folder):
        self._process, self._folder = process, folder

    def run(self, *arguments, blow=None, cwd=".", meanwhile=None):
        """``blow`` has a ``signal`` (for the ``group``, perhaps) or a disk to ``fill`` but for some
        ``room``. It falls some ``seconds`` or function ``calls`` after the ``step`` of that number.
        """
        return self.together([arguments], blow, cwd, meanwhile)[0]

    def together(self, commands, blow=None, cwd=".", meanwhile=None):
        shutil.rmtree(self._folder, ignore_errors=True)
        logs = [self._folder / str(number) for number in range(len(commands))]
        shared = {"cwd": str(Path(cwd).absolute()), "env": dict(os.environ), "blow": blow or {}}
        orders = []
        for log, arguments in zip(logs, commands, strict=True):
            log.mkdir(parents=True), (log / "stdout").touch()
            orders.append({"log": str(log), "arguments": [*map(str, arguments)], **shared})
        pids = self._ask({"orders": orders})
        try:
            if meanwhile:
                meanwhile(pids[0], logs[0])
        finally:
            codes, survivors = self._ask({"wait": pids})
        assert not survivors, f"left running: {survivors}"
        return [_outcome(code, log) for code, log in zip(codes, logs, strict=True)]

    def mount(self, folder):
        """Put a folder on a small disk that only the commands see. Returns the test's way to it."""
        self._ask({"mount": str(folder)})
        return Path(f"/proc/{self._process.pid}/root{folder}")

    def _ask(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def launching(folder, plugin, *prefix):
    command = [*prefix, sys.executable, "-P", __file__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, env={**os.environ, "PYTHONPATH": str(plugin)}, **pipes
    ) as process:
        yield Launcher(process, folder)


def _outcome(code, log):
    stdout, stderr, steps = ((log / name).read_text() for name in ("stdout", "stderr", "steps"))
    # Python drops an interrupt that arrives in a finaliser, and says so.
    assert stderr.count("Traceback") == stderr.count("Exception ignored"), stderr
    steps = [line.split() for line in steps.splitlines()]
    seconds = float(steps[-1][1]) - float(steps[0][1]) if steps else 0
    return Run(code, stdout, stderr, [x[0] for x in steps], seconds, (log / "struck").exists())


class _Assailant:
    """Lives in the command's process."""

    def __init__(self, blow, log):
        self._blow, self._log, self._count, self._calls = blow, log, 0, blow.get("calls")
        self._steps = os.open(log / "steps", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.is_over = False
        connect = sqlite3.connect

        def traced(*arguments, **options):
            database = connect(*arguments, **options)
            database.set_trace_callback(lambda sql: sql.startswith(("INS", "COM")) and self._sql())
            return database

        sqlite3.connect = traced
        sys.addaudithook(self._audit)

    def _audit(self, event, arguments):
        is_write = event == "open" and arguments[2] & os.O_WRONLY
        if (is_write or event in _STEPS) and "__pycache__" not in str(arguments[0]):
            self._step(event, self._calls)

    def _sql(self):
        self._step("sql", None)  # SQLite would swallow an interrupt raised in here.

    def _step(self, name, calls):
        if self.is_over:
            return
        os.write(self._steps, f"{name} {time.monotonic()}\n".encode())
        self._count += 1
        if self._count - 1 != self._blow.get("step"):
            return
        if calls is not None:
            sys.setprofile(self._count_call)
        else:
            timer = threading.Timer(self._blow.get("seconds", 0), self._strike)
            timer.daemon = True
            timer.start()

    def _count_call(self, frame, *_):
        self._calls -= frame.f_code.co_filename != __file__
        if self._calls < 0:
            sys.setprofile(None)
            self._strike()

    def _strike(self):
        if self.is_over:
            return
        self.is_over = True
        (self._log / "struck").touch()
        if "fill" in self._blow:
            _fill(Path(self._blow["fill"]), self._blow["room"])
        else:
            os.kill(0 if self._blow.get("group") else os.getpid(), self._blow["signal"])


def _fill(disk, room):
    status = os.statvfs(disk)
    assert disk.is_mount()
    assert status.f_blocks * status.f_frsize == DISK_SIZE
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(max(0, status.f_bavail * status.f_frsize - room)))


def _be_command(order):
    from registry.cli.main import main

    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(240)
    log = Path(order["log"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(log / name, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(order["cwd"])
    os.environ.clear(), os.environ.update(order["env"])
    sys.argv[1:] = order["arguments"]
    assailant = _Assailant(order["blow"], log)
    try:
        try:
            main()
        finally:
            assailant.is_over = True
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
    except SystemExit as end:
        return end.code or 0
    except KeyboardInterrupt:
        return 130  # It came after the command's last word.


def _start(order):
    if pid := os.fork():
        return pid
    code = 1
    try:
        code = _be_command(order)
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _wait(pids):
    codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        try:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.002)
        except ChildProcessError:
            return codes, []
    survivors = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"\nPPid:\t{os.getpid()}\n" in (process / "status").read_text():
                survivors.append((process / "cmdline").read_text())
                os.kill(int(process.name), signal.SIGKILL)
    return codes, survivors


def _mount(folder):
    hidden = os.open(folder, os.O_RDONLY)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "small", folder], check=True)
    shutil.copytree(f"/proc/self/fd/{hidden}", folder, symlinks=True, dirs_exist_ok=True)


def _serve():
    from registry.hooks.loading import installed

    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)
    for name in _IMPORTS:
        import_module(name)
    # One small suite stands in for the default ones, and is cached as they are.
    suites = installed().suites
    suites |= {k: replace(x, default=k == "signs", cached=True) for k, x in suites.items()}
    actions = {"orders": lambda orders: [*map(_start, orders)], "wait": _wait, "mount": _mount}
    for line in sys.stdin:
        ((name, argument),) = json.loads(line).items()
        print(json.dumps(actions[name](argument)), flush=True)  # noqa: T201


if __name__ == "__main__":
    _serve()
