"""mlagents 1.1.0 in an environment of its own, as a peer for tests and benchmarks."""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from registry.environments.building import locked
from registry.environments.environment import python_in
from registry.environments.interpreters import find_interpreter
from registry.packages import uv
from registry.support.digests import digest
from registry.support.observer import SILENT

# Installed without dependencies, which would bring a CUDA torch that the demo loader never calls.
PACKAGES = (
    *("mlagents==1.1.0", "mlagents-envs==1.1.0", "numpy==1.23.5", "protobuf==3.20.3"),
    *("grpcio==1.48.2", "cattrs==1.5.0", "attrs", "Pillow", "PyYAML", "h5py", "cloudpickle"),
    *("filelock", "six"),
)


@cache
def trainer_python():
    """Built once a machine, outside the tests' throwaway REGISTRY_HOME."""
    import platformdirs

    folder = platformdirs.user_cache_path("backend-registry-peers") / digest(*PACKAGES)[:16]
    with locked(folder):
        if not (folder / "whole").exists():
            found = find_interpreter([10], offline=True, observer=SILENT)
            assert found, "mlagents needs Python 3.10"
            local = ("--no-python-downloads", "--python")
            uv.as_configured("venv", "--allow-existing", *local, str(found.path), str(folder))
            install = ("pip", "install", "--no-deps", "--compile-bytecode")
            uv.as_configured(*install, *local, str(folder), *PACKAGES)
            (folder / "whole").touch()
    return python_in(folder)


def ask_trainer(*calls):
    """The result of each call, a tuple of a function in trainer_side.py and its arguments."""
    script = Path(__file__).with_name("trainer_side.py")
    done = subprocess.run(
        [trainer_python(), "-I", script],
        input=json.dumps(calls, default=str),
        capture_output=True,
        text=True,
        cwd=tempfile.gettempdir(),
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
