"""Recognises the runtime that generates a process's code, by the files that the process has mapped."""

import re
from enum import StrEnum
from functools import lru_cache

from unwind_audit.unwind.perf.sample import AddressSpace
from unwind_audit.unwind.walks.module import is_generated


class Runtime(StrEnum):
    """Names a runtime as a reader knows it."""

    JAVA = "Java"
    DOTNET = ".NET"
    MONO = "Mono"
    NODE = "node"
    ERLANG = "Erlang"
    LUAJIT = "LuaJIT"
    PHP = "PHP"
    RUBY = "Ruby"
    PYTHON = "Python"
    UNKNOWN = ""


# In the order of `Runtime`. Python comes last, since a process that also holds a JVM runs the JVM's code.
_FILES = {
    Runtime.JAVA: r"libjvm\.so",
    Runtime.DOTNET: r"libcoreclr\.so",
    Runtime.MONO: r"(lib)?mono(-?sgen|-boehm)?\b",
    Runtime.NODE: r"(lib)?node(js)?(-\d+)?(\.so|$)",
    Runtime.ERLANG: r"beam\.",
    Runtime.LUAJIT: r"(lib)?luajit",
    Runtime.PHP: r"opcache\.so|(lib)?php(-fpm|-cgi)?[\d.]*(\.so|$)",
    Runtime.RUBY: r"(lib)?ruby",
    Runtime.PYTHON: r"(lib)?python3",
}


def has_generated_code(space: AddressSpace) -> bool:
    """Returns whether the process has generated code. Mappings named in brackets are the kernel's own."""
    return any(is_generated(mapping.path) and mapping.path[:1] != "[" for mapping in space.mappings)


def runtime_of(space: AddressSpace) -> Runtime:
    paths = {mapping.path.removesuffix(" (deleted)") for mapping in space.mappings}
    found = {runtime_in(path.rpartition("/")[2]) for path in paths}
    return next((runtime for runtime in Runtime if runtime in found), Runtime.UNKNOWN)


@lru_cache(maxsize=1 << 12)
def runtime_in(file_name: str) -> Runtime:
    """Returns the runtime that a file of this name belongs to."""
    return next((each for each, name in _FILES.items() if re.match(name, file_name)), Runtime.UNKNOWN)


def is_real_name(name: str) -> bool:
    """Returns whether the name is the code's own, and not a placeholder such as "[generated code]"."""
    return bool(name) and not (name.startswith("[") and name.endswith("]"))


def is_root(runtime: Runtime | None, name: str) -> bool:
    """Returns whether a stack is whole if it ends in generated code of this name.

    Each Erlang process has a stack of its own, whose first return address leads to the code that ends it.
    """
    return runtime is Runtime.ERLANG and ":normal_exit/" in name
