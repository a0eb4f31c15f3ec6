"""Installs the top-level folders as one package, and compiles its hot modules with mypyc where it can.

UNWIND_AUDIT_COMPILE=0 never compiles; =1 fails instead of falling back. MYPYC_OPT_LEVEL=0 builds sooner.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, find_packages, setup

HOT_MARK = "# Hot: compiled by mypyc."
C_FLAGS = [
    *("-fno-semantic-interposition", "-fno-plt"),  # Or else every call would go through the PLT.
    # GCC takes much of mypyc's code for cold, and would call even its smallest helpers there.
    *("--param=early-inlining-insns=30", "--param=inline-unit-growth=200"),
]
FOLDERS = {
    "unwind_audit": "src/unwind_audit",
    **{f"unwind_audit.{name}": name for name in ("auditor", "reports", "rules", "unwind")},
}


def packages() -> list[str]:
    """Returns the name of every package, as it is installed."""
    inner = [f"{top}.{name}" for top, folder in FOLDERS.items() for name in find_packages(folder)]
    return [*FOLDERS, *inner]


def should_compile() -> bool:
    """Tells whether the user asked for a compiled install, or else has a compiler that can make one."""
    if choice := os.environ.get("UNWIND_AUDIT_COMPILE"):
        return choice != "0"
    cc = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    probe = [*cc, "-fsyntax-only", "-I", sysconfig.get_path("include"), "-xc", "-"]
    try:
        subprocess.run(probe, input=b"#include <Python.h>\n", capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


def extensions() -> list[Extension]:
    """Translates the modules that carry HOT_MARK to C, and returns the extensions that hold them."""
    from mypyc.build import mypycify

    # mypy takes a module's name from its path, so it reads a copy that is laid out as an install is.
    stage = Path("build/stage")
    shutil.rmtree(stage, ignore_errors=True)
    for package, folder in FOLDERS.items():
        shutil.copytree(folder, stage.joinpath(*package.split(".")))
    sources = sorted(stage.rglob("*.py"))
    hot = [str(file) for file in sources if HOT_MARK in file.read_text("utf-8").splitlines()]

    # Run-time dependencies are absent from the build environment.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    level = os.environ.get("MYPYC_OPT_LEVEL", "2")
    modules = mypycify(flags + hot, group_name="unwind_audit._native", opt_level=level, debug_level="0")
    for module in modules:
        module.extra_compile_args += C_FLAGS
    return modules


if not should_compile():
    setup(packages=packages(), package_dir=FOLDERS)
elif "bdist_wheel" in sys.argv:
    setup(packages=packages(), package_dir=FOLDERS, ext_modules=extensions())
else:  # metadata, sdist, editable: a compiled module would hide edits to its source
    setup(packages=packages(), package_dir=FOLDERS, setup_requires=["mypy>=1.18"])
