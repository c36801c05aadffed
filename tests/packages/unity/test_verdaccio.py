import os
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import platformdirs
import pytest

from tests.helpers.cli import registry
from tests.helpers.unity import Repository, entry, package_json, tarball, write

pytestmark = pytest.mark.servers

VERSION = "6.8.0"


def installed_verdaccio():
    folder = platformdirs.user_cache_path("backend-registry-tests") / f"verdaccio-{VERSION}"
    if not (folder / "node_modules/.package-lock.json").exists():
        quiet = ["--no-audit", "--no-fund", "--ignore-scripts"]
        command = ["npm", "install", "--prefix", folder, *quiet, f"verdaccio@{VERSION}"]
        subprocess.run(command, check=True, timeout=300)
    return folder / "node_modules/verdaccio/bin/verdaccio"


@pytest.fixture
def verdaccio(tmp_path):
    """The address of a Verdaccio with no uplinks, where only users may read."""
    config = {
        "storage": "storage",
        "auth": {"htpasswd": {"file": "htpasswd"}},
        "uplinks": {},
        "packages": {"**": {"access": "$authenticated", "publish": "$authenticated"}},
        "web": {"enable": False},
    }
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    path = write(tmp_path / "verdaccio/config.yaml", config)
    with subprocess.Popen(
        ["node", installed_verdaccio(), "--config", path, "--listen", url]
    ) as node:
        try:
            deadline = time.monotonic() + 60
            while node.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    httpx.get(f"{url}/-/ping")
                    break
                time.sleep(0.1)
            yield url
        finally:
            node.kill()


def test_a_private_scope_and_a_git_repository(verdaccio, project, tmp_path):
    user = {"name": "ci", "password": "correct horse"}
    token = httpx.put(f"{verdaccio}/-/user/org.couchdb.user:ci", json=user).json()["token"]
    npmrc = write(tmp_path / "npmrc", f"{verdaccio.removeprefix('http:')}/:_authToken={token}\n")
    env = {key: value for key, value in os.environ.items() if not key.lower().startswith("npm_")}
    for package in (
        package_json("com.acme.core", "1.0.0"),
        package_json("com.acme.core", "1.0.1"),
        package_json("com.acme.kit", "2.0.0", {"com.acme.core": "1.0.0"}),
    ):
        packed = tarball(tmp_path / "package.tgz", {"package/package.json": package})
        command = ["npm", "publish", packed, "--registry", verdaccio, "--userconfig", npmrc]
        subprocess.run([*command, "--no-update-notifier"], env=env, cwd=tmp_path, check=True)
    tool = Repository(tmp_path / "tool.git")
    needs = {"com.acme.kit": "2.0.0"}
    commit = tool.commit({"package.json": package_json("com.acme.tool", needs=needs)})
    project.ask(
        {"com.acme.tool": f"{tool.url}#main"},
        scopedRegistries=[{"name": "Acme", "url": f"{verdaccio}/", "scopes": ["com.acme"]}],
        resolutionStrategy="highestPatch",
    )

    refused = registry("resolve", project.root)
    assert refused.returncode == 3
    assert "401" in refused.stderr
    assert f'no [npmAuth."{verdaccio}"] table' in refused.stderr
    assert not project.lock.exists()

    write(tmp_path / "user.toml", f'[npmAuth."{verdaccio}"]\ntoken = "{token}"\n')
    done = registry("resolve", project.root)
    assert done.returncode == 0, done.stderr
    assert project.entries == {
        "com.acme.core": entry("1.0.1", 2, url=verdaccio),
        "com.acme.kit": entry("2.0.0", 1, needs={"com.acme.core": "1.0.0"}, url=verdaccio),
        "com.acme.tool": entry(f"{tool.url}#main", 0, "git", needs, hash=commit),
    }
    assert token not in done.stdout + done.stderr
