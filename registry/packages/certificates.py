"""The certificate authorities that the user has told other tools to trust."""

import os

from registry.packages.pip_config import pip_setting

_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def certificate_bundle() -> str | None:
    return next(filter(None, map(os.environ.get, _VARIABLES)), None) or pip_setting("cert")
