"""resolve, export and init against a loopback index, with the real uv."""

import subprocess
import sys
import tomllib

import pytest
import uv

import registry
from registry.errors import ConflictError
from registry.project.lock import read_lock
from tests.helpers.index import serving


def locked(toy):
    return [release.version for release in read_lock(toy.lock).releases]


def pins(toy, version):
    (release,) = (x for x in read_lock(toy.lock).releases if x.version == version)
    return {package.name: package.version for package in release.packages}


def ask(toy, versions, pick="all"):
    toy.manifest(f'[backends.toy]\nversions = {versions!r}\npick = "{pick}"')
    return registry.resolve()[0].changes


class Heard(registry.Observer):
    def __init__(self):
        self.messages = []

    def note(self, message):
        self.messages.append(message)

    warn = note


def test_dependencies_are_those_of_the_release_date_for_every_platform(toy):
    toy.index.add("helper", "1.0", uploaded="2020-01-01")
    toy.index.add("helper", "2.0", uploaded="2021-01-01")
    toy.index.add("windows-only", "1.0")
    needs = ["helper", "windows-only; sys_platform == 'win32'"]
    toy.release("1.0", requires=needs, uploaded="2020-06-01")
    toy.release("2.0", requires=needs, uploaded="2021-06-01")
    ask(toy, ">=1")
    assert (pins(toy, "1.0")["helper"], pins(toy, "2.0")["helper"]) == ("1.0", "2.0")
    text = toy.lock.read_text()
    assert "marker = \"sys_platform == 'win32'\"" in text
    assert all(upload.sha256 in text for upload in toy.index.files.values())
    assert "127.0.0.1" not in text
    assert str(toy.folder.parent) not in text


@pytest.mark.parametrize("html_only", [False, True])
def test_yanked_and_pre_releases_need_asking_for(toy, html_only):
    toy.index.html_only = html_only
    toy.release("1.0"), toy.release("1.1", yanked='"bad" <build>'), toy.release("1.2rc1")
    toy.release("1.3", tag="cp311-cp311-win_amd64")
    toy.release("1.4", tag="pp310-pypy310_pp73-win_amd64"), toy.release("0.9", tag="cp39-cp39-any")
    ask(toy, ">=0.9")
    assert locked(toy) == ["1.0", "1.3"]
    toy.manifest('[backends.toy]\nversions = ["==1.1", "==1.2rc1"]')
    registry.resolve(observer=(heard := Heard()))
    assert locked(toy) == ["1.1", "1.2rc1"]
    assert 'toy-runtime 1.1 was yanked: "bad" <build>' in heard.messages


def test_an_index_with_no_times_or_hashes_gets_bounds_a_warning_and_real_hashes(toy):
    toy.index.html_only, toy.index.hashes = True, False
    toy.index.add("numpy", "99.0")
    name = toy.release("1.0")
    toy.manifest()
    registry.resolve(observer=(heard := Heard()))
    assert pins(toy, "1.0")["numpy"] == "2.0"
    assert "no upload times" in heard.messages[0]
    assert toy.index.files[name].sha256 in toy.lock.read_text()


def test_the_lock_changes_only_where_the_manifest_did(toy):
    for version in ("1.0", "1.1.0", "1.1.1", "1.2"):
        toy.release(version)
    ask(toy, ">=1.1", "minor")
    first = toy.lock.read_bytes()
    toy.release("1.1.2"), toy.release("1.3")
    toy.index.requests.clear()
    assert (ask(toy, ">= 1.1", "minor"), toy.lock.read_bytes()) == ((), first)
    assert toy.index.requests == []

    assert ask(toy, ">=1.0", "minor") == ("~ toy: versions >=1.1 -> >=1.0", "+ toy 1.0")
    ask(toy, ">=1.0,!=1.1.1", "minor")
    assert locked(toy) == ["1.0", "1.1.0", "1.2"]
    registry.resolve(upgrade=True)
    assert locked(toy) == ["1.0", "1.1.2", "1.2", "1.3"]
    upgraded = toy.lock.read_bytes()
    toy.lock.unlink()
    registry.resolve()
    assert toy.lock.read_bytes() == upgraded


def test_check_writes_nothing_and_shows_what_differs(toy):
    toy.release("1.0"), toy.release("1.1")
    ask(toy, "==1.0")
    toy.lock.write_bytes(saved := b"\xef\xbb\xbf" + toy.lock.read_bytes().replace(b"\n", b"\r\n"))
    assert toy.run("resolve", "--check").returncode == 0
    toy.manifest()
    result = toy.run("resolve", "--check")
    assert (result.returncode, toy.lock.read_bytes()) == (1, saved)
    assert "+ toy 1.1" in result.stdout


def test_a_conflicted_lock_fails_the_check_and_is_rebuilt(toy):
    toy.release("1.0")
    ask(toy, ">=1")
    right = toy.lock.read_text()
    toy.lock.write_text(f"<<<<<<< ours\n{right}=======\n>>>>>>> theirs\n")
    with pytest.raises(ConflictError, match=r"registry\.lock:1: .*merge-conflict"):
        registry.resolve(check=True)
    registry.resolve()
    assert toy.lock.read_text() == right


def test_offline_uses_what_an_earlier_run_cached(toy):
    toy.release("1.0"), toy.manifest()
    with pytest.raises(registry.UnavailableError, match="not in the cache"):
        registry.resolve(offline=True)
    registry.resolve()
    online = toy.lock.read_bytes()
    toy.lock.unlink(), toy.index.requests.clear()
    registry.resolve(offline=True)
    assert (toy.lock.read_bytes(), toy.index.requests) == (online, [])


@pytest.mark.parametrize("source", ["url", "environment", "netrc"])
def test_a_bound_backend_stays_on_its_index_and_the_secret_nowhere(toy, monkeypatch, source, home):
    toy.release("9.0"), toy.index.add("helper", "9.0")
    with serving(credentials=("me", "s3cr/t")) as private:
        toy.release("1.0", index=private, requires=["helper"]), private.add("helper", "1.0")
        url = private.url.replace("//", "//me:s3cr%2Ft@") if source == "url" else private.url
        if source == "environment":
            monkeypatch.setenv("REGISTRY_INDEX_IN_HOUSE_USERNAME", "me")
            monkeypatch.setenv("REGISTRY_INDEX_IN_HOUSE_PASSWORD", "s3cr/t")
        if source == "netrc":
            (toy.folder / "netrc").write_text("machine 127.0.0.1 login me password s3cr/t")
            monkeypatch.setenv("NETRC", str(toy.folder / "netrc"))
        toy.manifest(f'[indexes]\nin-house = "{url}"\n[backends.toy]\nindex = "in-house"')
        registry.resolve()
        shown = [toy.run("check-backend", "toy", "--suite", "signs", "--format", "json")]
        shown += [toy.run("export", "toy", "--as", form) for form in ("pylock", "requirements")]
    assert [each.returncode for each in shown] == [0, 0, 0]
    (release,) = read_lock(toy.lock).releases
    sources = {package.name: (package.version, package.index) for package in release.packages}
    assert sources == {
        "helper": ("1.0", "in-house"),
        "numpy": ("2.0", "default"),
        "toy-runtime": ("1.0", "in-house"),
    }
    assert not [path for path in toy.index.paths() if "toy" in path]
    written = [
        path.read_bytes()
        for path in (toy.lock, *home.rglob("*"))
        if path.is_file() and not path.is_symlink()
    ]
    assert not any(
        b"s3cr" in x for x in (*written, *((x.stdout + x.stderr).encode() for x in shown))
    )


def test_a_backend_missing_from_its_index_is_not_taken_from_the_default(toy):
    toy.release("1.0")
    with serving() as empty:
        toy.manifest(f'[indexes]\nown = "{empty.url}"\n[backends.toy]\nindex = "own"')
        with pytest.raises(registry.UnavailableError, match=r"index 'own' .* has no files"):
            registry.resolve()
    assert toy.index.requests == []


def test_a_mirror_is_fetched_from_and_leaves_no_trace(toy):
    toy.release("1.0")
    ask(toy, ">=1")
    direct = toy.lock.read_bytes()
    toy.lock.unlink(), toy.index.requests.clear()
    with serving(files=toy.index.files) as mirror:
        assert toy.run("resolve", "--mirror", f"*={mirror.url}").returncode == 0
    assert (toy.lock.read_bytes(), toy.index.requests) == (direct, [])


def test_pips_index_is_used_when_uv_has_none(toy, monkeypatch):
    toy.release("1.0"), toy.manifest()
    (toy.folder / "pip.conf").write_text(f"[global]\nindex-url = {toy.index.url}\n")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(toy.folder / "pip.conf"))
    assert toy.run("resolve").returncode == 0
    assert locked(toy) == ["1.0"]


@pytest.mark.parametrize(
    ("manifest", "code", "message"),
    [
        ("[backends.toy\n", 2, "registry.toml:1: not valid TOML"),
        ("\n[backends.tox]", 2, "registry.toml:2: there is no backend called 'tox'"),
        ('[backends.toy]\nversions = ">5"', 2, "registry.toml:2: index 'default' has no wheel"),
        ('[backends.toy]\nversions = "==0.9"', 3, "no wheel for Python 3.10 or later"),
        ('[backends.toy]\nversions = "==2"', 1, "cannot solve the dependencies of toy-runtime 2"),
        (
            '[indexes]\nx = "{gone}"\n[backends.toy]\nindex = "x"',
            3,
            "cannot fetch http://127.0.0.1",
        ),
    ],
)
def test_each_failure_is_explained_and_leaves_the_lock_whole(toy, manifest, code, message):
    (
        toy.release("1.0"),
        toy.release("0.9", tag="cp39-cp39-any"),
        toy.release("2", requires=["absent"]),
    )
    ask(toy, "==1.0")
    before = toy.lock.read_bytes()
    with serving() as closed:
        gone = closed.url.replace("//", "//me:hunter2@")
    toy.manifest(manifest.format(gone=gone))
    result = toy.run("resolve")
    assert (result.returncode, toy.lock.read_bytes()) == (code, before)
    assert message in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize("installer", ["pip", "uv", "uv from pylock"])
def test_exports_install_with_the_real_tools(toy, tmp_path, installer):
    toy.release("1.0"), toy.release("1.1")
    ask(toy, ">=1")
    form, name = ("pylock", "pylock.toml") if "pylock" in installer else ("requirements", "r.txt")
    (toy.folder / name).write_text(registry.export("toy==1.0", form))
    pip = [sys.executable, "-m", "pip", "install", "-i", toy.index.url, "--no-cache-dir"]
    by_uv = [uv.find_uv_bin(), "pip", "install", "--python", sys.executable]
    command = [*(pip if installer == "pip" else by_uv), "--require-hashes", "-r", name]
    subprocess.run([*command, "--target", tmp_path / "site"], check=True, capture_output=True)
    assert (tmp_path / "site" / "toy_runtime-1.0.dist-info").is_dir()


def test_export_wants_one_release_and_the_files_that_were_locked(toy):
    toy.release("1.0"), toy.release("1.1")
    ask(toy, ">=1")
    with pytest.raises(registry.InputError, match=r"several releases: 1\.0, 1\.1"):
        registry.export("toy")
    toy.release("1.0", "skew()")
    with pytest.raises(registry.UnavailableError, match="hash mismatch"):
        registry.export("toy==1.0", "pylock")


def test_init_writes_a_manifest_that_resolves_and_never_overwrites(toy):
    toy.release("1.0")
    model = toy.model('a "quoted" name.onnx')
    assert toy.run("init", model, "--backend", "toy").returncode == 0
    assert tomllib.loads((toy.folder / "registry.toml").read_text())["models"][0]["path"] == model
    registry.resolve()
    assert locked(toy) == ["1.0"]
    before = (toy.folder / "registry.toml").read_bytes()
    assert toy.run("init").returncode == 0
    assert (toy.folder / "registry.toml").read_bytes() == before


def test_targets_given_to_init_add_up(toy):
    toy.release("1.0.0"), toy.release("1.0.1"), toy.release("1.1")
    registry.init(backends=["toy==1.0.0", "toy==1.0.1", "reference"])
    registry.resolve()
    assert locked(toy) == ["1.0.0", "1.0.1"]


@pytest.mark.parametrize(
    "setting",
    [
        'index-url = "{url}"\nrequired-version = "==0.1"',
        'index-url = "{gone}"\n[tool.uv.pip]\nindex-url = "{url}"\noutput-file = "kept.txt"',
        'index-url = "{gone}"\nindex = [{{url = "{gone}"}}, {{url = "{url}", default = true}}]',
    ],
)
def test_of_uvs_settings_only_the_default_index_counts(toy, monkeypatch, setting):
    toy.release("1.0"), toy.manifest()
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    text = setting.format(url=toy.index.url, gone=f"{toy.index.url}/gone")
    (toy.folder / "pyproject.toml").write_text(f"[tool.uv]\n{text}")
    (toy.folder / "kept.txt").write_text("mine")
    registry.resolve()
    assert (locked(toy), (toy.folder / "kept.txt").read_text()) == (["1.0"], "mine")


def test_uvs_default_index_keeps_the_credentials_that_go_with_its_name(toy, monkeypatch):
    toy.release("1.0"), toy.manifest()
    toy.index.credentials = ("me", "hunter2")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"corp={toy.index.url}")
    monkeypatch.setenv("UV_INDEX_CORP_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_CORP_PASSWORD", "hunter2")
    registry.resolve()
    assert locked(toy) == ["1.0"]


@pytest.mark.parametrize("password", ["hun/ter2", "hun[ter2", "hun#ter2"])
def test_a_password_that_is_not_percent_encoded_is_refused_and_not_shown(toy, password):
    toy.manifest()
    url = toy.index.url.replace("//", f"//me:{password}@")
    for result in (
        toy.run("resolve", env={"UV_DEFAULT_INDEX": url}),
        toy.run("resolve", "--mirror", f"*={url}"),
    ):
        assert (result.returncode, "ter2" in result.stderr) == (2, False)


def test_one_mirror_for_two_indexes_is_warned_of(toy):
    toy.release("1.0")
    toy.manifest(f'[indexes]\nown = "{toy.index.url}/gone"\n[backends.toy]\nindex = "own"')
    registry.resolve(mirrors={"*": toy.index.url}, observer=(heard := Heard()))
    assert "one mirror stands for both" in heard.messages[0]


def test_why_follows_the_dependencies_in_the_lock(toy):
    toy.index.add("leaf", "1.0"), toy.index.add("middle", "1.0", requires=["leaf"])
    toy.index.add("other", "1.0", requires=["leaf; os_name == 'nt'"])
    toy.release("1.0", requires=["middle", "other"])
    ask(toy, ">=1")
    (explanation,) = registry.why("leaf")
    assert [[step.name for step in chain] for chain in explanation.chains] == [
        ["toy-runtime", "middle", "leaf"],
        ["toy-runtime", "other", "leaf"],
    ]


def test_threads_that_all_look_for_uv_at_once_find_it():
    script = """
import sys, uv
from registry.support.processes import parallel_map
sys.setswitchinterval(1e-6)
print(*set(parallel_map(lambda _: uv.find_uv_bin(), range(32), 32)))
"""
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (found.stdout.strip(), found.stderr) == (uv.find_uv_bin(), "")
