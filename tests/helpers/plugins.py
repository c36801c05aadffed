"""Install a plugin whose source a test gives."""

import sys
import textwrap
from contextlib import contextmanager

from registry.hooks.loading import installed


@contextmanager
def plugin_installer(folder, monkeypatch):
    """Yields ``install(files, entry, group)``, which returns the plugins as they then load."""

    def forget():
        installed.cache_clear()
        for name in [name for name in sys.modules if name.startswith("mine")]:
            del sys.modules[name]

    def install(files, entry="mine", group="registry.plugins"):
        metadata = {
            "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
            "mine-1.dist-info/entry_points.txt": f"[{group}]\nmine = {entry}\n",
        }
        for name, text in (metadata | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text))
        monkeypatch.syspath_prepend(folder)
        forget()
        return installed()

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield install
    forget()
