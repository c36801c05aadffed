"""``serve``: put the parts together, and listen."""

import os
import re
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING

from registry.errors import InputError, UnavailableError
from registry.support.observer import SILENT, Observer

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from registry.packages.http import Client

DEFAULT_PORT = 8740
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]+")
_BACKLOG = 2048
_GRACE_SECONDS = 3


class Server:
    """It is listening already; requests are answered once ``run`` is called."""

    def __init__(
        self, app: "ASGIApp", listener: socket.socket, client: "Client", proxies: Collection[str]
    ) -> None:
        import uvicorn

        from registry.server.connections import Connection

        self._listener, self._client = listener, client
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        config = uvicorn.Config(
            app,
            http=Connection,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            forwarded_allow_ips=list(proxies) or None,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Answer requests until Ctrl-C, SIGTERM or ``stop``."""
        with self._listener, self._client, suppress(KeyboardInterrupt):
            self._uvicorn.run([self._listener])

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def open_server(
    directory: str | os.PathLike[str] = ".",
    *,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    token: str | None = None,
    packages: str | os.PathLike[str] | None = None,
    pass_through: Collection[str] = (),
    trust_proxy: Collection[str] = (),
    mirrors: Mapping[str, str] | None = None,
    offline: bool = False,
    observer: Observer = SILENT,
) -> Server:
    """A registry for the project at or above ``directory``. Port 0 means any free one."""
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise UnavailableError(
            "serve needs starlette and uvicorn", hint="Install backend-registry[serve]."
        )
    from registry.packages.http import Client
    from registry.server.app import application
    from registry.server.catalog import Catalog
    from registry.server.files import FileCache
    from registry.server.guard import Guard
    from registry.server.local_packages import Shelf
    from registry.server.state import State
    from registry.server.upstream import Upstream
    from registry.server.watching import Watched

    family, address = _address(host, port, token)
    for proxy in trust_proxy:
        try:
            ip_network(proxy)
        except ValueError:
            raise InputError(f"--trust-proxy {proxy!r} is not an IP address or network") from None
    for folder in (directory, packages):
        if folder is not None and not Path(folder).is_dir():
            raise InputError("no such folder", file=folder)
    state = State(Path(directory).resolve(), pass_through, observer)
    if state.last_rules.project.manifest is None and packages is None:
        raise InputError(
            "there is no registry.toml here or above, so there is nothing to serve",
            file=directory,
            hint="`registry init` writes a starter; --packages serves a folder without one.",
        )
    stock = Watched(Shelf(None if packages is None else Path(packages), observer).take_stock)
    stock.reload()
    via = f"1.1 registry-{os.urandom(8).hex()}"
    client = Client(offline=offline, via=via)
    catalog = Catalog(state, Upstream(client, mirrors or {}, observer), stock, observer)
    app = Guard(application(catalog, FileCache(client, observer)), token, via)
    return Server(app, _listen(family, address, port), client, trust_proxy)


def _address(host: str, port: int, token: str | None) -> tuple[socket.AddressFamily, str]:
    if token is not None and not _TOKEN.fullmatch(token):
        raise InputError("the token must be one word of letters, digits and . _ ~ + / = -")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"--host {host!r} is not an address or a known name") from None
    family, *_, (address, *_) = min(found, key=lambda each: each[0] != socket.AF_INET)
    if token is None and not ip_address(address).is_loopback:
        raise InputError(
            f"{host} can be reached from other machines, so it needs a token",
            hint="Set REGISTRY_TOKEN, or give --token-file.",
        )
    return family, str(address)


def _listen(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise UnavailableError(
            f"cannot listen on {address}, port {port}: {cause}", hint="Try another --port."
        ) from None
    # Connections inherit this, and asyncio sets it only on sockets of its own making.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
