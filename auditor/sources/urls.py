"""Tells URLs from paths, and joins them."""

from collections.abc import Sequence
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from unwind_audit.errors import MalformedInput


def is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def split(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError as error:
        raise MalformedInput(f"not a valid URL: {error}") from error


def web_address(text: object) -> str:
    """Returns an address that a server supplied, if it is HTTP. Nothing remote may name a local file."""
    if not isinstance(text, str) or not is_url(text):
        raise MalformedInput(f"{str(text)[:200]!r} is not an HTTP address")
    return text


def below(base: str, path: str) -> str:
    """Returns the URL of `path` in the directory `base`. A query stays, since it may hold a token."""
    directory, mark, query = base.partition("?")
    directory, path = directory.rstrip("/") + "/", quote(path.lstrip("/"), errors="replace")
    return (urljoin(directory, path) if "./" in path else directory + path) + mark + query


def on_mirrors(url: str, bases: Sequence[str]) -> list[str]:
    """Returns `url`, which lies below the first of `bases`, and the same file below the others."""
    address = url.partition("?")[0]
    if not bases or not address.startswith(top := below(bases[0], "").partition("?")[0]):
        return [url]
    return [url, *(below(base, unquote(address.removeprefix(top))) for base in bases[1:])]


def hosts_first(urls: Sequence[str]) -> list[str]:
    """Puts one address of each host first, since a metalink lists a mirror once for each protocol."""
    firsts = {url.split("/")[2]: url for url in reversed(urls)}
    return sorted(dict.fromkeys(urls), key=lambda url: firsts[url.split("/")[2]] != url)


def without(url: str, suffix: str) -> str:
    """Drops the end of the path."""
    path, mark, query = url.partition("?")
    return path.removesuffix(suffix) + mark + query
