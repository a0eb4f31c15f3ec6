"""Compile the hot modules with mypyc where possible; otherwise install plain Python.

UNWIND_AUDIT_COMPILE=0 never compiles; =1 fails instead of falling back. MYPYC_OPT_LEVEL=0 builds sooner.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import setup

HOT_MARK = "# Hot: compiled by mypyc."


def hot_modules() -> list[str]:
    """The modules that carry HOT_MARK on a line of its own."""
    folders = [Path("src/unwind_audit", name) for name in ("auditor", "unwind")]
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return [str(file) for file in files if HOT_MARK in file.read_text("utf-8").splitlines()]


def should_compile() -> bool:
    if choice := os.environ.get("UNWIND_AUDIT_COMPILE"):
        return choice != "0"
    cc = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    probe = [*cc, "-fsyntax-only", "-I", sysconfig.get_path("include"), "-xc", "-"]
    try:
        subprocess.run(probe, input=b"#include <Python.h>\n", capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


if not os.path.isdir("src/unwind_audit/auditor"):
    sys.exit("Symbolic links were lost: install from git or a .tar.gz, not a .zip.")

if not should_compile():
    setup()
elif "bdist_wheel" in sys.argv:
    from mypyc.build import mypycify

    # Run-time dependencies are absent from the build environment.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    level = os.environ.get("MYPYC_OPT_LEVEL", "2")
    modules = mypycify(
        flags + hot_modules(), group_name="unwind_audit._native", opt_level=level, debug_level="0"
    )
    for module in modules:  # Or else every call between our own functions would go through the PLT.
        module.extra_compile_args.append("-fno-semantic-interposition")
    setup(ext_modules=modules)
else:  # metadata, sdist, editable: a compiled module would hide edits to its source
    setup(setup_requires=["mypy>=1.18"])
