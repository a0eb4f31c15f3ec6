"""Recognises the runtime that generates a process's code, by the files that the process has mapped."""

import re
from enum import StrEnum

from unwind_audit.unwind.perf.sample import AddressSpace
from unwind_audit.unwind.walks.module import is_generated


class Runtime(StrEnum):
    """The values are the names that a reader knows them by."""

    JAVA = "Java"
    DOTNET = ".NET"
    MONO = "Mono"
    NODE = "node"
    V8 = "V8"
    ERLANG = "Erlang"
    LUAJIT = "LuaJIT"
    RUBY = "Ruby"
    PYTHON = "Python"
    UNKNOWN = ""


# In the order of `Runtime`. Python comes last, since a process that also holds a JVM runs the JVM's code.
_FILES = {
    Runtime.JAVA: r"libjvm\.so",
    Runtime.DOTNET: r"libcoreclr\.so",
    Runtime.MONO: r"(lib)?mono(-?sgen|-boehm)?\b",
    Runtime.NODE: r"(lib)?node(js)?(-\d+)?(\.so|$)",
    Runtime.V8: r"(libv8|d8|deno|chrome|chromium(-browser)?|electron)(\.so|$)",
    Runtime.ERLANG: r"beam\.",
    Runtime.LUAJIT: r"(lib)?luajit",
    Runtime.RUBY: r"(lib)?ruby",
    Runtime.PYTHON: r"(lib)?python3",
}


def has_generated_code(space: AddressSpace) -> bool:
    """Names in brackets are the kernel's, such as that of an executable stack."""
    return any(is_generated(mapping.path) and mapping.path[:1] != "[" for mapping in space.mappings)


def runtime_of(space: AddressSpace) -> Runtime:
    paths = {mapping.path.removesuffix(" (deleted)") for mapping in space.mappings}
    names = [path.rpartition("/")[2] for path in paths]
    found = (runtime for runtime, file in _FILES.items() if any(re.match(file, name) for name in names))
    return next(found, Runtime.UNKNOWN)
