"""A `.repo` file and its variables, as dnf reads them."""

import configparser
import os
import re
from collections.abc import Mapping

from unwind_audit.errors import MalformedInput, UnreadableInput, UsageError
from unwind_audit.rules.config.arches import canonical_arch

_FALSE = ("0", "no", "false", "off")
_BASE_ARCHES = {"i686": "i386", "arm": "armhfp"}
_VARIANT = re.compile(r"x86_64_v\d|i\d86|armv\d\w+l")  # rpm tells these from the architecture's usual name.
_PLAIN = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_CONDITIONAL = re.compile(r"\$\{(\w+):([-+])((?:[^{}]|\$\{\w+\})*)\}")  # The innermost.


def base_arch(name: str) -> str:
    """What repositories of that architecture are named after: `$basearch`."""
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
    """With `$name`, `${name}`, `${name:-if unset}` and `${name:+if set}` filled in."""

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
