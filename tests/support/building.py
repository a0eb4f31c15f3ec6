"""Builds small libraries with real compilers, in the current directory."""

import os
import subprocess
from pathlib import Path

from support import needs

# Read before the tests get an empty home: rustc may be rustup's proxy.
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))


def run(command, **environment):
    tool, *arguments = command.split()
    subprocess.run([needs.tool(tool), *arguments], check=True, env=os.environ | environment)


def callers_in_c(name, count):
    """Functions that call one of another library."""
    body = "".join(f"int {name}_{n}(int x) {{ return ext(x) * ext(x + {n}); }}\n" for n in range(count))
    return f"int ext(int);\n{body}"


def compile_object(name, count, options, compiler="gcc", head=""):
    """`name`.o, with `count` functions that make calls."""
    Path(f"{name}.c").write_text(f"{head}\n{callers_in_c(name, count)}")
    run(f"{compiler} -O2 -g -fPIC -fasynchronous-unwind-tables {options} -c {name}.c")
    return f"{name}.o"


def link(*inputs, compiler="gcc"):
    run(f"{compiler} -shared -Wl,--build-id -o libx.so {' '.join(inputs)}")
    return "libx.so"
