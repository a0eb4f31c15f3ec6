"""Says how a server is reached, and keeps the secrets of that out of results and messages."""

import os
import re
from dataclasses import field
from urllib.parse import quote

from unwind_audit.frozen import frozen

_URL = re.compile(r"\b[A-Za-z]{1,16}://\S+")
_USER = re.compile(r"(?<=://)[^/?#]*@")
_PARAMETER = re.compile(r"(?<=[?&])([^=&]*=)?([^&]+)")
_PUBLIC_PARAMETERS = ("repo=", "arch=", "buildID=", "taskID=")  # Of metalinks and of Koji's pages.
# The variables that dnf and the distributions define. Any other may hold a token.
_PUBLIC_VARIABLE = re.compile(r"releasever\w*|(base)?arch|(sig)?contentdir|stream|infra|rltype|awsregion")
_SHORTEST_SECRET = 4
_HIDDEN = "***"


@frozen
class Access:
    """Holds the proxy, TLS settings and login that a `.repo` file gives for one repository."""

    proxy: str | None = field(default=None, repr=False)  # Empty for none; None for the environment's.
    verify: bool | str = True  # Or the file of the certificate authorities.
    certificate: tuple[str, str] | None = None  # The files of the client's certificate and of its key.
    login: tuple[str, str] | None = field(default=None, repr=False)


def without_secrets(text: str) -> str:
    """Hides the logins, the query values and the values of `DNF_VAR_*` in each URL that `text` has."""
    return _URL.sub(lambda url: _public_part(url[0]), text) if "://" in text else text


def _public_part(url: str) -> str:
    for secret in _secret_variables():
        url = url.replace(secret, _HIDDEN).replace(quote(secret), _HIDDEN)
    address, mark, query = _USER.sub("", url).partition("?")
    return address + _PARAMETER.sub(_public_parameter, mark + query)


def _public_parameter(match: re.Match[str]) -> str:
    name, value = match[1] or "", match[2]
    if name in _PUBLIC_PARAMETERS:
        return match[0]
    # A query may be a bare token, with `=` as its padding. A message may go on after the URL.
    return (name if value.strip("=:,") else "") + _HIDDEN + (value[-1] if value[-1] in ":," else "")


def _secret_variables() -> list[str]:
    names = [name for name in os.environ if name.startswith("DNF_VAR_")]
    values = (
        os.environ[name] for name in names if not _PUBLIC_VARIABLE.fullmatch(name.removeprefix("DNF_VAR_"))
    )
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)
