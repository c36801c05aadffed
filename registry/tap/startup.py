"""The ``sitecustomize`` of a recorded program. It does nothing until a backend is imported."""

import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))
PACKAGE = "_registry_tap"
OLDEST_PYTHON = (3, 8)


class BackendFinder:
    """Lets the other finders find a backend's module, and attaches to it once it has run."""

    def __init__(self, modules: "list[str]") -> None:
        self._modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in self._modules:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:  # type: ignore[arg-type]
            spec = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)  # type: ignore[arg-type]
            if spec:
                _attach_after_loading(name, spec.loader)
                return spec
        return None


def _attach_after_loading(name: str, loader: object) -> None:
    run = getattr(loader, "exec_module", None)
    if run is None or not hasattr(loader, "__dict__"):
        return

    def exec_module(module: object) -> None:
        run(module)
        if getattr(module, "__name__", None) == name:
            vars(loader).pop("exec_module", None)
            try:
                _attach(name, module)
            except Exception as error:
                _report_failure(name, error)

    loader.exec_module = exec_module  # type: ignore[attr-defined]


def _attach(name: str, module: object) -> None:
    from importlib import import_module

    if PACKAGE not in sys.modules:
        package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
        package.__path__ = [os.path.join(FOLDER, "tap")]
    import_module(f"{PACKAGE}.attaching").attach(FOLDER, name, module)


def _report_failure(name: str, error: Exception) -> None:
    """Leave a remark for the host, without the rest of the tap, which could not be used."""
    python = ".".join(map(str, sys.version_info[:2]))
    cause = "recording needs Python 3.8" if sys.version_info[:2] < OLDEST_PYTHON else repr(error)
    try:
        with open(os.path.join(FOLDER, "spool", f"{name}.problem"), "wb") as file:
            file.write(f"{name} under Python {python}: {cause}".encode(errors="replace"))
    except OSError:  # The recording may be over, and its folder gone.
        pass


def _run_the_programs_own() -> None:
    """Run the ``sitecustomize`` that this one hides, if there is one."""
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def start() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    try:
        sys.meta_path.insert(0, BackendFinder(os.listdir(os.path.join(FOLDER, "watch"))))  # type: ignore[arg-type]
        os.mkdir(os.path.join(FOLDER, "started"))
    except OSError:
        pass
    _run_the_programs_own()


if __name__ == "sitecustomize":
    start()
