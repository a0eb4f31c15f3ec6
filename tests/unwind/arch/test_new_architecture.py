"""One folder makes an architecture: nothing outside it has to know."""

import json
import runpy
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from support import needs

FAMILY = """
from unwind_audit.unwind.architecture import Architecture, ChainKind, KernelTraits

ARCHITECTURES = (
    Architecture(
        name="kestrel64",
        family="kestrel",
        machine=0x7777,
        word_size=8,
        aliases=("k64",),
        chain_kind=ChainKind.FRAME_POINTER,
        chain_register="k8",
        flags=("-mkeep-frames",),
        kernel=KernelTraits(config=("KESTREL",), unwinder="prologues", unwinder_option="UNWINDER_PROLOGUE"),
    ),
)
"""
CONFIG = ("KESTREL", "PERF_EVENTS", "HAVE_PERF_REGS", "HAVE_PERF_USER_STACK_DUMP", "UNWINDER_PROLOGUE")
WITH_FAMILY = "from unwind_audit.unwind import arch; arch.__path__.append('families')\n"


def python(code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", WITH_FAMILY + code, *arguments], capture_output=True, text=True
    )
    assert done.stdout, done.stderr
    return done.stdout


def command(*arguments):
    return json.loads(
        python("from unwind_audit.auditor.cli import main; main()", *arguments, "--format", "json")
    )


def lend(ability, name):
    """The made-up machine borrows riscv64's instructions and walker."""
    source = f"from unwind_audit.unwind.arch.riscv64.{ability} import {name}"
    Path(f"families/kestrel/{ability}.py").write_text(source)


@pytest.fixture(autouse=True)
def _family():
    Path("families/kestrel").mkdir(parents=True)
    Path("families/kestrel/__init__.py").write_text(FAMILY)


@pytest.fixture
def library():
    Path("lib.c").write_text(
        "".join(f"int g{n}(int (*f)(void)) {{ return f() + {n + 1}; }}" for n in range(9))
    )
    subprocess.run(
        [needs.tool("riscv64-linux-gnu-gcc"), "-O2", "-shared", "lib.c", "-o", "lib.so"], check=True
    )
    data = bytearray(Path("lib.so").read_bytes())
    struct.pack_into("<H", data, 18, 0x7777)
    Path("lib.so").write_bytes(data)
    return "lib.so"


def test_without_a_decoder_its_code_is_unknown(library):
    (binary,) = command(library, "-j1", "--no-cache")["packages"][0]["binaries"]
    assert (binary["arch"], binary["chain"]) == ("kestrel64", "unknown")


def test_with_a_decoder_its_code_fails_the_default_policy_and_gets_its_own_flag(library):
    lend("code", "isa")
    Path("policy.toml").write_text('[arch.k64.rules]\neh-frame = "off"\n')
    result = command(library, "-j1", "--no-cache", "--policy", "policy.toml")
    (finding,) = (finding for finding in result["findings"] if finding["fails"])
    assert (finding["rule"], finding["arch"]) == ("frame-pointer", "kestrel64")
    assert "-mkeep-frames" in finding["fix"]


def test_policies_ask_for_its_flag():
    code = "from unwind_audit.rules.config.policy import Policy; "
    assert python(code + "print(*Policy('', '', ()).requirements('k64').flags)") == "-mkeep-frames\n"


@pytest.mark.parametrize(("has_walker", "status"), [(False, "warn"), (True, "ok")])
def test_its_kernel_is_recognised_and_a_missing_walker_of_ours_is_no_fault_of_the_kernel(has_walker, status):
    if has_walker:
        lend("walker", "variants")
    Path("config-7.1").write_text("".join(f"CONFIG_{option}=y\n" for option in CONFIG))
    checks = {check["id"]: check for check in command("doctor", "--kernel-config", "config-7.1")["checks"]}
    assert checks["kernel-walker"]["status"] == status
    assert checks["kernel-config"]["status"] == "ok"
    assert "prologues (CONFIG_UNWINDER_PROLOGUE)" in checks["kernel-config"]["message"]


def test_it_gets_a_row_in_the_support_matrix():
    script = needs.ROOT / "scripts/generate_support_matrix.py"
    page = python(f"import runpy; print(runpy.run_path({str(script)!r})['page']())")
    assert "| kestrel64 | k8 | `-mkeep-frames` | no | no | no | no |" in page


def test_support_matrix_is_up_to_date():
    script = runpy.run_path(str(needs.ROOT / "scripts/generate_support_matrix.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"]()
