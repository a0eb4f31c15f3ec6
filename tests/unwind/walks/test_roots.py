"""Start-up code and fibers' exits in stripped static programs, against the symbols that were stripped."""

import re
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.elfwriter import load
from support.unwinding import module_of
from unwind_audit.unwind.elf.symbols import read_symbols

pytestmark = pytest.mark.system

SOURCE = """
#include <pthread.h>
#include <ucontext.h>
ucontext_t context;
void *worker(void *arg) { makecontext(&context, (void (*)(void))arg, 0); setcontext(&context); return 0; }
int main(void) { pthread_t thread; return pthread_create(&thread, 0, worker, 0); }
"""
CALLERS = {"__libc_start_call_main", "start_thread"}


@pytest.mark.parametrize(
    ("target", "fiber_exit", "offset"),
    [
        ("x86_64", "__start_context", 0),
        ("i686", "", 0),
        ("aarch64", "__startcontext", 0),
        ("riscv64", "__start_context", 2),
        ("powerpc64le", "", 0),
        ("s390x", "", 0),
    ],
)
def test_roots_are_found_without_their_names(target, fiber_exit, offset):
    Path("app.c").write_text(SOURCE)
    subprocess.run(
        [needs.tool(f"{target}-linux-gnu-gcc"), "-O2", "-static", "app.c", "-o", "app"], check=True
    )
    subprocess.run([f"{target}-linux-gnu-strip", "app", "-o", "stripped"], check=True)
    starts = {symbol.name: symbol.start for symbol in read_symbols(load(Path("app").read_bytes()))}
    module = module_of(Path("stripped").read_bytes())
    found = {name for name, start in starts.items() if module.is_startup(start)}
    assert found >= CALLERS
    assert {name for name in found - CALLERS if not re.search("clone|thread_start", name)} == set()
    if fiber_exit:
        address = starts[fiber_exit] + offset
        assert module.info_at(address, False).step.is_outermost
        assert module.name_at(address - 1) == "__start_context"
