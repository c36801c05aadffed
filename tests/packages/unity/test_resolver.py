import json
import re
import shutil
import ssl
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest
import trustme

from registry.errors import ConflictError, InputError, UnavailableError
from tests.helpers.cli import registry
from tests.helpers.unity import entry, package_json, serving, tarball, write

AUDIO = "com.unity.modules.audio"


@pytest.fixture
def locked(project, server):
    """A project whose lock is right."""
    server.publish({"a 1.0.0": {"z": "1.0.0", "b": "1.0.0"}, "b 1.0.0": {}, "z 1.0.0": {}})
    project.ask({"a": "1.0.0", AUDIO: "1.0.0"}).resolve()
    server.requests.clear()
    return project


def fails(project, kind, pattern, **options):
    """Resolving ends in this error, and the lock is as it was."""
    before = project.lock.read_bytes()
    with pytest.raises(kind, match=re.compile(pattern, re.DOTALL)) as caught:
        project.resolve(**options)
    assert project.lock.read_bytes() == before
    return caught.value


def test_the_lock_has_the_editors_bytes(locked):
    wanted = {
        "a": entry("1.0.0", needs={"z": "1.0.0", "b": "1.0.0"}),
        "b": entry("1.0.0", 1),
        "z": entry("1.0.0", 1),
        AUDIO: entry("1.0.0", 0, "builtin"),
    }
    assert (
        locked.lock.read_bytes() == json.dumps({"dependencies": wanted}, indent=2).encode() + b"\n"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_right_lock_is_left_alone_without_the_network(locked, server, home, encoding):
    for path in (locked.lock, locked.manifest):
        text = json.dumps(json.loads(path.read_bytes()), indent="\t", sort_keys=True)
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    before = locked.lock.read_bytes()
    shutil.rmtree(home)
    assert locked.resolve() == ()
    assert (locked.lock.read_bytes(), server.requests) == (before, [])


def test_an_update_keeps_key_order_and_line_ends_and_fetches_only_what_is_new(locked, server):
    text = json.dumps({"dependencies": locked.entries}, indent=2, sort_keys=True)
    write(locked.lock, text.replace("\n", "\r\n"))
    server.publish({"c 1.0.0": {}})
    assert locked.ask({"a": "1.0.0", "c": "1.0.0"}).resolve() == (
        "+ c 1.0.0",
        f"- {AUDIO} 1.0.0",
    )
    assert list(locked.entries["a"]["dependencies"]) == ["b", "z"]
    assert locked.lock.read_bytes().count(b"\r\n") == locked.lock.read_bytes().count(b"\n")
    assert server.requests == [("/c", None)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"b": None}, "a asks for b 1.0.0 and the lock lacks it"),
        ({"c": entry("1.0.0", 1)}, "nothing asks for c, which the lock has"),
        ({"b": entry("1.1.0", 1)}, "a asks for b 1.0.0 and the lock has 1.1.0"),
        ({"b": entry("1.0.0", 2)}, "b is at depth 1 and the lock has 2"),
        ({"b": entry("1.0.0", 0)}, "b is at depth 1 and the lock has 0"),
        (
            {"b": entry("1.0.0", 1, "builtin")},
            "the source of b is registry and the lock has builtin",
        ),
        ({"b": entry("1.0.0", 1, url="https://x.example")}, "and the lock has https://x.example"),
        ({AUDIO: entry("1.0.0")}, f"the source of {AUDIO} is builtin and the lock has registry"),
    ],
)
def test_a_check_says_why_a_lock_is_stale(locked, server, change, reason):
    right = locked.entries
    before = locked.locked({n: e for n, e in (right | change).items() if e}).lock.read_bytes()
    (found,) = locked.resolve(check=True)
    assert found.endswith(reason)
    assert (locked.lock.read_bytes(), server.requests) == (before, [])
    locked.resolve()
    assert locked.entries == right


def test_exit_codes(locked):
    def check():
        return registry("resolve", locked.root, "--check", "--offline").returncode

    assert check() == 0
    locked.ask({})
    assert check() == 1
    write(locked.lock, "{")
    assert check() == 2


def test_a_check_imports_nothing_heavy(locked):
    command = [sys.executable, "-X", "importtime", "-m", "registry", "resolve", "--check"]
    done = subprocess.run(command, cwd=locked.root, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "semver" in imported
    assert not imported & {"httpx", "pydantic", "numpy", "onnx", "rich"}


@pytest.mark.parametrize(
    "text", ["", "[]", '{"dependencies": []}', '{"dependencies": {"a": {"version": 1}}}']
)
def test_only_an_upgrade_replaces_a_damaged_lock(locked, text):
    right = locked.entries
    write(locked.lock, text)
    assert fails(locked, InputError, "packages-lock.json:1: ").hint
    locked.resolve(upgrade=True)
    assert locked.entries == right


def test_an_entry_in_conflict_is_fetched_again(locked, server):
    right = locked.lock.read_text()
    line = '      "version": "1.0.0",\n'
    sides = f"<<<<<<< HEAD\n{line}=======\n{line.replace('1', '2')}>>>>>>> topic\n"
    write(locked.lock, right.replace(line, sides, 1).replace('"z": "1.0.0"', '"z": "2.0.0"'))
    locked.resolve()
    assert locked.lock.read_text() == right


def test_an_error_never_quotes_a_password(locked):
    locked.ask({}, resolutionStrategy="https://ci:sesame@x.example")
    fails(locked, InputError, "called 'https://x.example'")


def test_a_project_can_do_without_a_lock(project):
    assert project.ask({"a": "1.0.0"}, enableLockFile=False).resolve() == ()
    assert not project.lock.exists()


def test_metadata_is_fetched_concurrently_and_cached(project, server):
    names = [f"p{number}" for number in range(8)]
    server.publish({f"{name} 1.0.0": {} for name in names})
    together = threading.Barrier(len(names), timeout=10)
    server.answer = lambda name: together.wait() and None
    first = project.ask(dict.fromkeys(names, "1.0.0")).summary()
    project.lock.unlink()
    assert project.summary(offline=True) == first
    assert len(server.requests) == len(names)


def test_a_version_published_since_the_cache_was_filled_is_found(locked, server):
    server.publish({"a 2.0.0": {}})
    assert locked.ask({"a": "2.0.0"}).summary() == {"a": ("2.0.0", 0)}


def test_offline_with_nothing_cached(locked):
    locked.ask({"c": "1.0.0"})
    fails(locked, UnavailableError, "not in the cache.*the manifest asks for c", offline=True)


def test_a_missing_version_shows_who_asked(locked, server):
    server.publish({"a 2.0.0": {"c": "1.0.0"}, "c 1.0.0": {"b": "7.0.0"}})
    locked.ask({"a": "2.0.0"})
    error = fails(locked, ConflictError, "has no version 7.0.0 of b")
    assert error.message.splitlines()[1:] == [
        "  the manifest asks for a 2.0.0",
        "  a asks for c 1.0.0",
        "  c asks for b 7.0.0",
    ]
    assert "1.0.0" in error.hint
    fails(locked.ask({"nobody": "1.0.0"}), ConflictError, "no package called nobody")


@pytest.mark.parametrize(
    ("packages", "message"),
    [
        ({"c 1.0.0": {"d": "1.0.0"}, "d 1.0.0": {"c": "1.0.0"}}, "cycle: c -> d -> c"),
        ({"c 1.0.0": {"c": "1.0.0"}}, "cycle: c -> c"),
        ({"c 1.0.0": {"d": "1.0.0"}, "d 1.0.0": {"c": "2.0.0"}, "c 2.0.0": {}}, "cycle.*no stable"),
    ],
)
def test_a_cycle(locked, server, packages, message):
    server.publish(packages)
    fails(locked.ask({"c": "1.0.0"}), ConflictError, f"{message}.*the manifest asks for c 1.0.0")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, "application/json", "{}"), "401"),
        ((200, "text/html", "<html>Sign in</html>"), "answered with HTML"),
        ((200, "application/json", "[]"), "not a package's versions"),
        ((200, "application/json", '{"versions": {"1.0.0": 7}}'), "cannot use"),
        ((200, "", '{"versions": {"1.0.0": {"dependencies": {"../x": "1.0.0"}}}}'), "cannot use"),
    ],
)
def test_a_registry_that_misbehaves(locked, server, answer, message):
    server.answer = lambda name: answer
    fails(locked.ask({"c": "1.0.0"}), UnavailableError, f"{message}.*the manifest asks for c")


def test_a_registry_that_hangs_is_waited_for_once(locked, server, monkeypatch):
    monkeypatch.setenv("REGISTRY_HTTP_TIMEOUT", "0.1")
    server.answer = lambda name: server.closing.wait() and None
    locked.ask({f"p{number}": "1.0.0" for number in range(100)})
    fails(locked, UnavailableError, "no answer within 0.1 s.*the manifest asks for p")
    assert len(server.requests) < 100


def test_credentials_go_only_to_their_own_registry(project, server, tmp_path):
    write(
        tmp_path / "user.toml",
        f'\ufeff[npmAuth."{server.url}/own/"]\r\ntoken = "sesame"\r\n'
        f'[npmAuth."{server.url}"]\r\ntoken = "parent"\r\n',
    )
    write(
        tmp_path / "global.toml",
        f'[npmAuth."{server.url}/own"]\ntoken = "outranked"\n'
        f'[npmAuth."{server.url}/basic"]\n_auth = "dTpw"\n',
    )
    names = ["own", "basic", "other"]
    server.publish({f"{name} 1.0.0": {} for name in names})
    scoped = [{"name": n, "url": f"{server.url}/{n}", "scopes": [n]} for n in names]
    project.ask(dict.fromkeys(names, "1.0.0"), scopedRegistries=scoped).resolve(mirrors={})
    sent = {"/own/own": "Bearer sesame", "/basic/basic": "Basic dTpw", "/other/other": None}
    assert dict(server.requests) == sent
    with serving() as mirror:
        mirror.packages = server.packages
        project.resolve(upgrade=True, mirrors={"*": mirror.url})
    assert [header for _, header in mirror.requests] == [None] * 3

    server.answer = lambda name: (401, "", "") if name == "own" else None
    error = fails(project, UnavailableError, "401", upgrade=True, mirrors={})
    assert f'[npmAuth."{server.url}/own/"] in {tmp_path / "user.toml"}' in error.hint
    assert "sesame" not in f"{error} {error.hint}"


def test_a_broken_upmconfig_is_not_quoted(locked, tmp_path):
    write(tmp_path / "user.toml", '[npmAuth."https://x.example"]\ntoken = sesame\n')
    fails(locked.ask({"c": "1.0.0"}), InputError, "user.toml:2: not valid TOML$")


@pytest.mark.parametrize("config", ["user.toml", "global.toml"])
def test_the_certificate_authority_in_upmconfig_is_trusted(project, tmp_path, config):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(context) as server:
        server.publish({"a 1.0.0": {}})
        project.ask({"a": "1.0.0"}).mirror = server.url
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            project.resolve()
        write(tmp_path / config, f"caFile = '{tmp_path / 'ca.pem'}'")
        assert project.summary() == {"a": ("1.0.0", 0)}


@pytest.mark.parametrize(
    ("value", "message"),
    [("7", "user.toml: caFile is not a path"), ('"gone.pem"', "gone.pem: not a usable CA")],
)
def test_a_bad_ca_file_is_named(locked, tmp_path, value, message):
    write(tmp_path / "user.toml", f"caFile = {value}")
    fails(locked.ask({"c": "1.0.0"}), InputError, message)


def test_a_password_in_a_registrys_url_is_used_but_never_locked(project, server):
    server.publish({"a 1.0.0": {}})
    project.ask({"a": "1.0.0"}, registry=server.url.replace("//", "//u:p@")).summary(mirrors={})
    assert server.requests == [("/a", "Basic dTpw")]
    assert project.entries["a"]["url"] == server.url


def test_folders_tarballs_and_embedded_packages_beat_any_request(project):
    write(project.root / "b/package.json", package_json("b", needs={"c": "9.0.0", "a": "9.0.0"}))
    tarball(
        project.root / "c.tgz", {"package/package.json": package_json("c", needs={AUDIO: "1.0.0"})}
    )
    project.ask({"a": "5.0.0", "b": "file:..\\b", "c": "file:../c.tgz"}).embed("a", folder="Mine")
    project.embed("hidden", folder="Samples~")
    project.summary()
    assert project.entries == {
        "a": entry("file:Mine", 0, "embedded"),
        "b": entry("file:..\\b", 0, "local", {"c": "9.0.0", "a": "9.0.0"}),
        "c": entry("file:../c.tgz", 0, "local-tarball", {AUDIO: "1.0.0"}),
        AUDIO: entry("1.0.0", 1, "builtin"),
    }
    project.embed("a", {AUDIO: "1.0.0"}, folder="Mine")
    assert project.resolve(check=True) == (f"what a asks of {AUDIO} is not what the lock says",)


@pytest.mark.parametrize(
    ("text", "source"), [("file:../b", "local"), ("file:b.tgz", "local-tarball")]
)
def test_an_absent_path_keeps_its_entry(project, text, source):
    kept = entry(text, 0, source, {AUDIO: "1.0.0"})
    project.ask({"b": text}).locked({"b": kept}).summary()
    assert project.entries == {"b": kept, AUDIO: entry("1.0.0", 1, "builtin")}
    assert project.warnings == [f"b: there is no package at {text}; its locked entry stays"]
    fails(
        project.ask({"b": "file:../moved"}), InputError, "manifest.json:3: b: there is no package"
    )


def test_an_embedded_package_that_is_absent(project, server):
    server.publish({"a 1.0.0": {}})
    project.ask({}).locked({"a": entry("file:a", 0, "embedded")})
    assert project.resolve() == ()
    assert "cannot be checked" in project.warnings[0]
    (project.packages / "a").mkdir()  # As a submodule is before it is fetched.
    assert project.ask({"a": "1.0.0", AUDIO: "1.0.0"}).summary()["a"] == ("file:a", 0)
    (project.packages / "a").rmdir()
    assert project.summary()["a"] == ("1.0.0", 0)


def test_a_package_must_have_the_manifests_name(locked):
    write(locked.root / "c/package.json", package_json("other"))
    fails(locked.ask({"c": "file:../c"}), InputError, "package.json:2: the package is called other")


def link(target):
    member = tarfile.TarInfo()
    member.type, member.linkname = tarfile.SYMTYPE, target
    return member


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"package/../../x": b""}, "leads outside"),
        ({"package\\..\\..\\x": b""}, "leads outside"),
        ({"/x": b""}, "leads outside"),
        ({"package/x": link("../../y")}, "leads outside"),
        ({"package/zeros": 33 * 2**20}, "unpacks to more than the limit"),
        ({"package/package.json": 2**24 + 1}, "larger than the limit"),
        ({"package/" + "x" * 2**24: b""}, "header is larger"),
        ({"other/package.json": b"{}"}, "more than one"),
    ],
)
def test_a_hostile_tarball(locked, members, message):
    members = {name: bytes(c) if isinstance(c, int) else c for name, c in members.items()}
    tarball(locked.root / "c.tgz", {"package/package.json": package_json("c"), **members})
    fails(locked.ask({"c": "file:../c.tgz"}), InputError, f"c.tgz: .*{message}")


def test_a_tarball_that_is_damaged(locked):
    path = tarball(locked.root / "c.tgz", {"package/package.json": package_json("c")})
    locked.ask({"c": "file:../c.tgz"})
    path.write_bytes(path.read_bytes()[:60])
    fails(locked, InputError, "not a readable .tgz")
    write(path, "version https://git-lfs.example/spec/v1\n")
    fails(locked, InputError, "Git LFS pointer")


@pytest.mark.parametrize("make", [Path.symlink_to, Path.write_text])
def test_an_embedded_package_behind_a_broken_link_keeps_its_entry(project, make):
    project.ask({"a": "1.0.0", AUDIO: "1.0.0"}).locked({"a": entry("file:a", 0, "embedded")})
    make(project.packages / "a", "../../elsewhere")
    assert project.summary()["a"] == ("file:a", 0)


@pytest.mark.parametrize("folder", ["\0", "x" * 300], ids=["null", "long"])
def test_an_embedded_folder_that_cannot_exist(project, folder):
    project.ask({AUDIO: "1.0.0"}).locked({"a": entry(f"file:{folder}", 0, "embedded")})
    assert project.summary() == {AUDIO: ("1.0.0", 0)}


def test_a_path_may_hold_any_kind_of_space(project):
    write(project.root / "my\u3000kit/package.json", package_json("a"))
    assert project.ask({"a": "file:../my\u3000kit"}).summary() == {"a": ("file:../my\u3000kit", 0)}


@pytest.mark.parametrize("version", ["2022.3.10f1-DWR", "2022.3.10f1_custom", "2022.3.10-dots.1"])
def test_a_custom_build_of_the_editor(locked, version):
    before = locked.lock.read_bytes()
    locked.editor(version)
    locked.lock.unlink()
    locked.resolve()
    assert locked.lock.read_bytes() == before
