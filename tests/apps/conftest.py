import textwrap

import pytest

import registry

# A build backend that needs nothing, and leaves a folder behind as setuptools does.
BUILDER = """\
import pathlib, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    pathlib.Path("shop.egg-info").mkdir()
    requires = pathlib.Path("requires.txt").read_text().splitlines()
    fields = ["Metadata-Version: 2.1", "Name: shop", "Version: 1"]
    fields += [f"Requires-Dist: {line}" for line in requires]
    with zipfile.ZipFile(f"{wheel_directory}/shop-1-py3-none-any.whl", "w") as wheel:
        wheel.write("src/shop.py", "shop.py")
        wheel.writestr("shop-1.dist-info/METADATA", "\\n".join(fields))
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return "shop-1-py3-none-any.whl"
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "builder"\nbackend-path = ["."]\n'


class App:
    """A project on the toy index, whose backend's releases are only a ``VERSION``."""

    def __init__(self, toy):
        self.toy, self.folder, self.index = toy, toy.folder, toy.index

    def publish(self, name, *versions, requires=()):
        for version in versions:
            self.index.add(name, version, requires=requires)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def package(self, tables, requires=""):
        """Make the project a package called shop, whose build says that it has ``requires``."""
        self.write("builder.py", BUILDER)
        self.write("requires.txt", requires)
        self.write("src/shop.py", "import toy_runtime\n")
        self.write("pyproject.toml", BUILD_SYSTEM + textwrap.dedent(tables))

    def check(self, code="import toy_runtime", backend="toy>=1", **options):
        return registry.check_app(["python", "-c", code], backends=[backend], **options)

    def results(self, *arguments, **options):
        return {result.version: result for result in self.check(*arguments, **options).results}

    def verdicts(self, *arguments, **options):
        results = self.results(*arguments, **options)
        return {version: result.verdict for version, result in results.items()}

    def snapshot(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}


@pytest.fixture
def app(toy):
    return App(toy)
