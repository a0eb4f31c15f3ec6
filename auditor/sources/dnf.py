"""Reads a `.repo` file, its settings and its variables as dnf does."""

import configparser
import os
import re
from collections.abc import Mapping
from fnmatch import translate
from urllib.parse import quote

from unwind_audit.auditor.inputs.access import Access
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.errors import MalformedInput, UnreadableInput, UsageError
from unwind_audit.frozen import frozen
from unwind_audit.rules.config.arches import canonical_arch

_FALSE = ("0", "no", "false", "off")
_BASE_ARCHES = {"i686": "i386", "arm": "armhfp"}
_VARIANT = re.compile(r"x86_64_v\d|i\d86|armv\d\w+l")  # rpm tells these from the architecture's usual name.
_PLAIN = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_CONDITIONAL = re.compile(r"\$\{(\w+):([-+])((?:[^{}]|\$\{\w+\})*)\}")  # The innermost.
_DEFAULT_PRIORITY = 99
_HEEDED = "enabled metalink mirrorlist baseurl priority exclude excludepkgs includepkgs username password"
_OF_THIS_MACHINE = "proxy proxy_username proxy_password sslverify sslcacert sslclientcert sslclientkey"
# These change neither which build dnf installs nor how it reaches the server. Signatures are never checked.
_IMMATERIAL = (
    "name type mediaid countme metadata_expire enabled_metadata enablegroups skip_if_unavailable "
    "fastestmirror failovermethod deltarpm deltarpm_percentage retries timeout minrate module_hotfixes "
    "max_parallel_downloads autorefresh keeppackages ui_repoid_vars gpgkey gpgcheck pkg_gpgcheck"
)


@frozen
class RepoSettings:
    """Holds the settings of one repository, with the variables filled in."""

    mirror_list: str  # The address of a metalink or of a plain list.
    bases: tuple[str, ...]
    priority: int
    included: re.Pattern[str] | None
    excluded: re.Pattern[str] | None
    access: Access | None
    ignored: tuple[str, ...]  # The keys that would matter to dnf, and that we do not follow.

    def offers(self, ref: Ref) -> bool:
        """Returns whether `includepkgs` and `excludepkgs` leave this package."""
        if self.included and not _matches(self.included, ref):
            return False
        return not (self.excluded and _matches(self.excluded, ref))


def read_section(values: Mapping[str, str], arch: str, file: str, trusted: bool) -> RepoSettings:
    """Reads one section. Only a `trusted` file, the user's own, may choose a proxy or TLS settings."""
    known = f"{_HEEDED} {_IMMATERIAL} {_OF_THIS_MACHINE if trusted else ''}".split()

    def value(key: str) -> str:
        return expanded(values.get(key, ""), arch, file) if key in known else ""

    def words(*keys: str) -> list[str]:
        return [word for key in keys for word in re.findall(r"[^\s,]+", value(key))]

    if not re.fullmatch(r"-?[0-9]{1,9}", priority := value("priority") or str(_DEFAULT_PRIORITY)):
        raise MalformedInput(f"its priority is {priority!r}, which is not a number")
    included, excluded = words("includepkgs"), words("excludepkgs", "exclude")
    access = Access(
        proxy=_proxy(value("proxy"), _login(values, "proxy_")) if trusted and "proxy" in values else None,
        verify=value("sslverify").lower() not in _FALSE and (_existing(value("sslcacert")) or True),
        certificate=_certificate(value("sslclientcert"), value("sslclientkey")),
        login=_login(values, ""),
    )
    return RepoSettings(
        mirror_list=value("metalink") or value("mirrorlist"),
        bases=tuple(words("baseurl")),
        priority=int(priority),
        included=re.compile("|".join(map(translate, included))) if included else None,
        excluded=re.compile("|".join(map(translate, excluded))) if excluded else None,
        access=None if access == Access() else access,
        ignored=tuple(
            key for key in values if key not in known and (key, values[key]) != ("repo_gpgcheck", "0")
        ),
    )


def _matches(globs: re.Pattern[str], ref: Ref) -> bool:
    """Tries each form in which dnf lets a package be named."""
    epoch, _, plain = ref.version.rpartition(":")
    builds = [f"{ref.name}-{plain}", f"{ref.name}-{epoch or 0}:{plain}"]
    with_arch = [f"{stem}.{ref.arch}" for stem in (ref.name, *builds)]
    without_release = [build.rpartition("-")[0] for build in builds]
    return any(map(globs.match, (ref.name, *builds, *with_arch, *without_release)))


def _login(values: Mapping[str, str], prefix: str) -> tuple[str, str] | None:
    def value(key: str) -> str:  # A `$` that names no variable is a part of the password.
        text = values.get(prefix + key, "")
        return _PLAIN.sub(lambda match: _value(match[1] or match[2], "") or match[0], text)

    return (value("username"), value("password")) if value("username") else None


def _proxy(address: str, login: tuple[str, str] | None) -> str:
    if address in ("", "_none_"):
        return ""
    scheme, _, rest = address.rpartition("://")
    if scheme.lower() not in ("", "http", "https"):
        raise UnreadableInput(f"its proxy speaks {scheme}, and only HTTP proxies can be used")
    user = "{}:{}@".format(*(quote(part, safe="") for part in login)) if login else ""
    return f"{scheme or 'http'}://{user}{rest}"


def _certificate(certificate: str, key: str) -> tuple[str, str] | None:
    return (_existing(certificate), _existing(key or certificate)) if certificate else None


def _existing(path: str) -> str:
    if path and not os.access(path, os.R_OK):
        raise UnreadableInput(f"its TLS file {path} is absent, or this user may not read it")
    return path and os.path.abspath(path)


def base_arch(name: str) -> str:
    """Returns `$basearch`, which the repositories of that architecture are named after."""
    arch = _rpm_arch(name)
    return (
        arch if arch.startswith("x86_64_v") else _BASE_ARCHES.get(canonical_arch(arch), canonical_arch(arch))
    )


def _rpm_arch(name: str) -> str:
    return name.lower() if _VARIANT.fullmatch(name.lower()) else canonical_arch(name)


def enabled_sections(text: str) -> dict[str, Mapping[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text, "it")
    except configparser.Error as error:
        raise MalformedInput(f"not a .repo file: {error.message.splitlines()[0]}") from error
    sections: dict[str, Mapping[str, str]] = {
        name: parser[name]
        for name in parser.sections()
        if name != "main" and parser[name].get("enabled", "1").lower() not in _FALSE
    }
    if not sections:
        raise UnreadableInput("it has no enabled repository")
    return sections


def expanded(text: str, arch: str, file: str) -> str:
    """Fills in `$name`, `${name}`, `${name:-if unset}` and `${name:+if set}`."""

    def chosen(match: re.Match[str]) -> str:
        name, sign, word = match.groups()
        if _value(name, arch):
            return word if sign == "+" else f"${{{name}}}"
        return "" if sign == "+" else word

    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if (found := _value(name, arch)) is not None:
            return found
        variable = "releasever" if name.startswith("releasever_") else name
        hint = "add --arch" if name in ("arch", "basearch") else f"set DNF_VAR_{variable} in the environment"
        raise UsageError(f"{file} uses ${name}, which has no value", hint)

    while (simpler := _CONDITIONAL.sub(chosen, text)) != text:
        text = simpler
    return _PLAIN.sub(value, text)


def _value(name: str, arch: str) -> str | None:
    if name in ("arch", "basearch") and arch:
        return base_arch(arch) if name == "basearch" else _rpm_arch(arch)
    if found := os.environ.get(f"DNF_VAR_{name}"):
        return found
    if name in ("releasever_major", "releasever_minor") and (release := _value("releasever", arch)):
        major, _, minor = release.partition(".")
        return major if name == "releasever_major" else minor
    return None
