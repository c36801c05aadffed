"""What every request must get past, and the headers that every response carries."""

import asyncio
import base64
import hashlib
import hmac
import re
from contextlib import suppress
from functools import lru_cache

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from registry.packages.addresses import reach

HEALTH = "/health"
_HOST = re.compile(rb"(?:([a-z0-9_.-]{1,253})|\[([0-9a-f:.]{2,45})\])(?::\d{1,5})?", re.IGNORECASE)
# A release can lose its standing at any time, so no cache may answer without asking.
_HEADERS = [(b"cache-control", b"no-cache"), (b"x-content-type-options", b"nosniff")]


class Guard:
    """``via`` is what this server's own requests carry, so that it never waits for itself."""

    def __init__(self, app: ASGIApp, token: str | None, via: str) -> None:
        self._app = app
        self._secret = None if token is None else hashlib.sha256(token.encode()).digest()
        self._via = via.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        # uvicorn cancels what is left when it stops, and would print a traceback for each.
        with suppress(asyncio.CancelledError):
            await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        if self._via in headers.get(b"via", b""):
            return PlainTextResponse("This server is its own index.\n", 508)
        hosts = [value for name, value in scope["headers"] if name == b"host"]
        place = _reach(hosts[0]) if len(hosts) == 1 else None
        if place is None:
            return PlainTextResponse("The Host header is missing or malformed.\n", 400)
        if self._secret is None:
            # A web page can point a name of its own at 127.0.0.1, and then read the answers.
            message = "Without a token, this server answers only to a loopback name.\n"
            return None if place == "loopback" else PlainTextResponse(message, 403)
        offered = hashlib.sha256(_token(headers.get(b"authorization", b""))).digest()
        if hmac.compare_digest(offered, self._secret) or scope["path"] == HEALTH:
            return None
        challenge = {"WWW-Authenticate": 'Basic realm="registry"'}
        return PlainTextResponse("This server needs its token.\n", 401, challenge)


@lru_cache(64)
def _reach(host: bytes) -> str | None:
    match = _HOST.fullmatch(host)
    return reach((match[1] or match[2]).decode().lower().removesuffix(".")) if match else None


def _token(authorization: bytes) -> bytes:
    """A bearer token, as npm and Unity send; or a password or lone user name, as pip and uv do."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(value).partition(b":")
            return password or user
    return value.strip() if scheme.lower() == b"bearer" else b""
