"""Real programs under the real `perf`, whose stacks are whole but have unusual roots or tables."""

import subprocess
from pathlib import Path

import pytest

from support import needs

pytestmark = pytest.mark.system

FLAGS = ["-O2", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer", "-fno-optimize-sibling-calls"]
WORK = """
#define APART __attribute__((noinline, noclone))
static volatile unsigned long sink;
APART static void tick(void) { sink++; }
APART void work(void) { for (long i = 0; i < 100000000; i++) sink += i; tick(); sink++; }
"""
FIBER = """
#include <ucontext.h>
static ucontext_t home, away;
static char stack[1 << 16];
APART void fiber(void) { work(); sink++; }
int main(void) {
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    away.uc_link = &home;
    makecontext(&away, fiber, 0);
    return swapcontext(&home, &away);
}
"""
THREAD = """
#include <pthread.h>
APART void *worker(void *arg) { work(); return arg; }
int main(void) { pthread_t t; pthread_create(&t, 0, worker, 0); work(); return pthread_join(t, 0); }
"""
GO = """
package main
var sink uint64
//go:noinline
func tick() { sink++ }
//go:noinline
func spin() { for i := uint64(0); i < 100000000; i++ { sink += i * sink }; tick() }
func main() { spin() }
"""


def record(call_graph):
    options = ["-Nq", "-e", "cpu-clock:u", "-F", "999", "--call-graph", call_graph, "-o", "perf.data"]
    if subprocess.run([needs.tool("perf"), "record", *options, "./app"], capture_output=True).returncode:
        pytest.skip("this host forbids sampling")


def assert_sound(cli):
    for call_graph in ("fp", "dwarf"):
        record(call_graph)
        (found,) = cli("replay", "perf.data", "--format", "json").json["recordings"]
        assert found["outcomes"]["exact"] + found["outcomes"]["near"] > 0.9 * found["samples"], call_graph
        assert found["advice"] == []


@pytest.mark.parametrize(
    ("compiler", "source", "options"),
    [
        pytest.param("gcc", FIBER, ["-static", "-s"], id="a fiber in a stripped static glibc"),
        pytest.param("gcc", THREAD, ["-static", "-s"], id="threads in a stripped static glibc"),
        pytest.param("musl-gcc", THREAD, ["-static"], id="threads in a static musl"),
        pytest.param("musl-gcc", THREAD, ["-static", "-s"], id="threads in a stripped static musl"),
        pytest.param("musl-gcc", THREAD, [], id="threads in a shared musl"),
    ],
)
def test_stack_is_whole_at_its_root(cli, compiler, source, options):
    Path("app.c").write_text(WORK + source)
    subprocess.run([needs.tool(compiler), *FLAGS, *options, "app.c", "-o", "app"], check=True)
    assert_sound(cli)


def test_stripped_go_has_tables_and_names(cli):
    Path("app.go").write_text(GO)
    subprocess.run([needs.tool("go"), "build", "-ldflags=-s -w", "app.go"], check=True)
    assert_sound(cli)
    assert "runtime.main;main.main;main.spin " in cli("stacks", "perf.data", "--format", "folded").out
    checks = {check["id"]: check for check in cli("doctor", "perf.data", "--format", "json").json["checks"]}
    assert checks["unwind-tables"]["status"] == checks["debug-files"]["status"] == "ok"


def test_doctor_knows_that_the_build_of_an_installed_program_cancels_the_flag(cli):
    Path("app.c").write_text(WORK + "APART void job(void) { work(); sink++; } int main(void) { job(); }")
    subprocess.run(
        [needs.tool("gcc"), "-g", *FLAGS, "-fomit-frame-pointer", "app.c", "-o", "app"], check=True
    )
    record("dwarf")
    (finding,) = [each for each in cli("app", "--format", "json").json["findings"] if each["fails"]]
    assert finding["cause"] == "flag-cancelled"
    assert cli("doctor", "perf.data", "--format", "json").json["faults"][0]["fix"] == finding["fix"]


CGO = """
package main
// static volatile unsigned long sink;
// __attribute__((noinline)) void tick(void) { sink++; }
// __attribute__((noinline)) void spin(void) { for (long i = 0; i < 1e8; i++) sink += i; tick(); sink++; }
import "C"
func main() { C.spin() }
"""


def test_c_that_go_calls_is_offered_no_dumps_and_its_fix_works(cli, monkeypatch):
    def advice():
        subprocess.run([needs.tool("go"), "build", "app.go"], check=True)
        record("fp")
        return cli("replay", "perf.data", "--format", "json").json["recordings"][0]["advice"]

    Path("app.go").write_text(CGO)
    found = advice()
    assert [each["cause"] for each in found] == ["cgo"]
    monkeypatch.setenv("CGO_CFLAGS", found[0]["fix"].split("`")[1])
    assert {each["cause"] for each in advice()} <= {"go-runtime"}  # Older releases hide one caller there.
    assert "main.main;" in cli("stacks", "perf.data", "--format", "folded").out
