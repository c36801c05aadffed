"""How the user has told uv and pip to reach servers: proxies, certificates and the keyring.

Our own client and the uv that we run both go by this, so one reaches whatever the other does.
"""

import os
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

import certifi

from registry.errors import InputError
from registry.packages.pip_config import pip_setting
from registry.packages.uv_config import uv_setting


@dataclass(frozen=True, repr=False)
class Network:
    proxies: Mapping[str, str]
    """By scheme."""
    unproxied: tuple[str, ...]
    """The hosts, domains and networks that are reached directly."""
    insecure_hosts: tuple[str, ...]
    authorities: str | None
    """The file or folder of certificates to trust besides the system's."""
    client_certificate: str | None
    uses_keyring: bool

    def proxy_for(self, url: str) -> str | None:
        if any(_names_host(entry, url, subdomains=True) for entry in self.unproxied):
            return None
        return self.proxies.get(urlsplit(url).scheme)

    def is_insecure(self, url: str) -> bool:
        """Return True if the user has said not to verify that host's certificate."""
        return any(_names_host(entry, url, subdomains=False) for entry in self.insecure_hosts)

    def tls_context(self, more_authorities: Path | None, *, verify: bool) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for path in filter(None, [Path(self.authorities or certifi.where()), more_authorities]):
            try:
                context.load_verify_locations(
                    **{"capath" if path.is_dir() else "cafile": str(path)}
                )
            except OSError as error:
                raise InputError(f"not a usable CA bundle: {error.strerror}", file=path) from error
        if self.client_certificate:
            try:
                context.load_cert_chain(self.client_certificate, password="")
            except OSError as error:
                message = f"not a usable client certificate with its key: {error.strerror}"
                raise InputError(message, file=self.client_certificate) from error
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context

    def uv_variables(self) -> dict[str, str]:
        """Say the same to a uv that reads no configuration files."""
        variables = self._uv_authorities()
        for scheme, proxy in self.proxies.items():
            variables[f"{scheme.upper()}_PROXY"] = proxy
        if self.unproxied:
            # To uv, a star covers names only.
            addresses = ("0.0.0.0/0", "::/0") if "*" in self.unproxied else ()
            variables["NO_PROXY"] = ",".join(self.unproxied + addresses)
        if self.insecure_hosts:
            variables["UV_INSECURE_HOST"] = " ".join(self.insecure_hosts)
        if self.client_certificate:
            variables["SSL_CLIENT_CERT"] = self.client_certificate
        if self.uses_keyring:
            variables["UV_KEYRING_PROVIDER"] = "subprocess"
        return variables

    def _uv_authorities(self) -> dict[str, str]:
        """Add the system's authorities to uv's own list, or to the user's, which replaces that."""
        bundle = self.authorities
        if bundle is None and sys.platform in ("win32", "darwin"):
            return {"UV_SYSTEM_CERTS": "true"}
        folders = [os.environ.get("SSL_CERT_DIR") or ssl.get_default_verify_paths().capath]
        if bundle and Path(bundle).is_dir():
            folders.insert(0, bundle)
            bundle = None
        variables = {"SSL_CERT_FILE": bundle or certifi.where()}
        if any(folders):
            variables["SSL_CERT_DIR"] = os.pathsep.join(filter(None, folders))
        return variables


def configured_network() -> Network:
    """Read the variables, then uv's files, then pip's settings."""
    inherited = getproxies()
    proxies = {}
    for scheme in ("http", "https"):
        proxy = inherited.get(scheme) or inherited.get("all") or uv_setting(f"{scheme}-proxy")
        proxy = proxy or pip_setting("proxy")
        if proxy:
            proxies[scheme] = proxy if "://" in proxy else f"http://{proxy}"
    insecure = os.environ.get("UV_INSECURE_HOST") or uv_setting("allow-insecure-host")
    keyring = os.environ.get("UV_KEYRING_PROVIDER") or uv_setting("keyring-provider")
    authorities = os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE")
    return Network(
        proxies=proxies,
        unproxied=_entries(inherited.get("no") or uv_setting("no-proxy")),
        insecure_hosts=_entries(insecure) + _entries(pip_setting("trusted-host")),
        authorities=authorities or os.environ.get("CURL_CA_BUNDLE") or pip_setting("cert"),
        client_certificate=os.environ.get("SSL_CLIENT_CERT") or pip_setting("client-cert"),
        uses_keyring=(keyring or pip_setting("keyring-provider")) in ("subprocess", "import"),
    )


def _entries(setting: Any) -> tuple[str, ...]:
    """Split a setting that is a list, or text with commas or spaces between its entries."""
    if isinstance(setting, list):
        return tuple(map(str, setting))
    return tuple(str(setting or "").replace(",", " ").split())


def _names_host(entry: str, url: str, *, subdomains: bool) -> bool:
    """Return True if an entry such as ``*``, ``10.0.0.0/8`` or ``host:8080`` covers an address."""
    if entry == "*":
        return True
    target = urlsplit(url)
    host = target.hostname or ""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    try:
        named = urlsplit(entry if "://" in entry else f"//{entry}")
        port = target.port or (443 if target.scheme == "https" else 80)
        if not named.hostname or named.port not in (None, port):
            return False
    except ValueError:
        return False
    domain = named.hostname.lstrip("*.")
    return host == domain or (subdomains and host.endswith(f".{domain}"))
