"""Gives advice on language runtimes, each of which has its own options for frames and for names.

Every option here was applied to a real program. docs/reference/doctor.md lists the versions.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from unwind_audit.auditor.replay.advice.symptoms import MEND_THE_CHAIN, MOST, SERIOUS, Symptoms, by_code
from unwind_audit.auditor.replay.measured import ObstacleSite
from unwind_audit.reports.model.recording import Advice
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.walks.runtimes import Runtime, runtime_in


class _Options(NamedTuple):
    """Holds a runtime's fixes. If they are equal, code that has names shows that the option is on."""

    frames: str
    names: str


LUAJIT_FIX = "No option or rebuild of LuaJIT repairs this. `luajit -jp=5 SCRIPT` profiles the Lua stacks."
_NO_OPTION = "This code of the runtime keeps no frame, and no option is known to change that."
_OPTIONS = {
    Runtime.JAVA: _Options(
        "Run Java with `-XX:+PreserveFramePointer`.",
        "Run Java 17 or later with `-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`, or run "
        "`jcmd PID Compiler.perfmap` before it exits.",
    ),
    Runtime.DOTNET: _Options(_NO_OPTION, "Run it with `DOTNET_PerfMapEnabled=1`."),
    Runtime.MONO: _Options("Run it with `MONO_DEBUG=disable_omit_fp`.", "Run mono with `--jitmap`."),
    Runtime.NODE: _Options(
        f"{_NO_OPTION} `node --cpu-prof` profiles the JavaScript stacks.",
        "Run node with `--perf-basic-prof --interpreted-frames-native-stack`.",
    ),
    Runtime.ERLANG: _Options("Run erl with `+JPperf true`.", "Run erl with `+JPperf true`."),
    Runtime.LUAJIT: _Options(LUAJIT_FIX, LUAJIT_FIX),
    Runtime.PHP: _Options(
        "Run PHP with `-d opcache.jit=off`, since its JIT compiler keeps no frames.",
        "To keep the JIT compiler and name its code, run PHP with `-d opcache.jit_debug=16`.",
    ),
    Runtime.RUBY: _Options(
        "Run Ruby 3.3 or later with `--yjit-perf`.", "Run Ruby 3.3 or later with `--yjit-perf`."
    ),
    Runtime.PYTHON: _Options(
        _NO_OPTION, "`-X perf` wrote them to /tmp/perf-PID.map: put that file beside the recording."
    ),
    Runtime.UNKNOWN: _Options(
        "Look for an option that makes this JIT compiler keep frame pointers.",
        "Look for an option that makes this JIT compiler write /tmp/perf-PID.map.",
    ),
}
_PYTHON_JITDUMP = (
    "Python 3.13 and later can show them without a rebuild. Record like this, and read jit.data:\n"
    "`perf record -k 1 --call-graph dwarf,65528 -- python3 -X perf_jit SCRIPT`\n"
    "`perf inject --jit -i perf.data -o jit.data`"
)
_TRAMPOLINES_SINCE, _JITDUMP_SINCE = 12, 13  # Minor versions of Python 3.
_TRAMPOLINE_ARCHITECTURES = ("x86_64", "aarch64")


def of_generated_code(symptoms: Symptoms) -> Iterator[Advice]:
    yield from _python(symptoms)
    for runtime, options in _OPTIONS.items():
        found = list(_stacks(symptoms, runtime, options))
        unnamed = symptoms.tally.generated[runtime, False]
        if symptoms.exceeds(unnamed) and not any(options.names in advice.fix for advice in found):
            what = f"{_code_of(runtime)} has no names"
            found.append(symptoms.advice("debug-files", Obstacle.GENERATED, unnamed, what, options.names))
        yield from found


def _stacks(symptoms: Symptoms, runtime: Runtime, options: _Options) -> Iterator[Advice]:
    cause, code = Obstacle.GENERATED, _code_of(runtime)
    ends, cuts = _of(symptoms.obstacles(cause), runtime), _of(symptoms.cuts(cause), runtime)
    if symptoms.exceeds(ends.total()):
        named = Counter({each: amount for each, amount in by_code(ends).items() if each.is_named})
        what = f"the kernel's chain ends in {code}" + (f": {symptoms.named(named)}" if named else "")
        fix = _NO_OPTION if _has_option(symptoms, runtime, options, ends.total()) else options.frames
        yield symptoms.advice("frame-pointers", cause, ends.total(), what, fix)
    elif symptoms.exceeds(cuts.total()):
        what = f"unwinding the stack dump ends in {code}, which has no unwind tables"
        fix = symptoms.use_the_chain() if symptoms.chain_gets_past(cuts) else MEND_THE_CHAIN
        yield symptoms.advice("unwind-tables", cause, cuts.total(), what, fix)


def _has_option(symptoms: Symptoms, runtime: Runtime, options: _Options, ending: int) -> bool:
    """Returns whether the recording was made with the option for frames, which must not be offered again."""
    named, unnamed = (symptoms.tally.generated[runtime, has_names] for has_names in (True, False))
    most_get_past = ending <= MOST * (named + unnamed)
    is_option = runtime is not Runtime.LUAJIT and _NO_OPTION not in options.frames
    return is_option and (most_get_past or (options.frames == options.names and named > unnamed))


def _python(symptoms: Symptoms) -> Iterator[Advice]:
    """Yields the way to see Python's own functions, where stacks show only the interpreter."""
    tally, amount = symptoms.tally, symptoms.tally.in_cpython
    if not symptoms.exceeds(amount, SERIOUS) or symptoms.measured.arch not in _TRAMPOLINE_ARCHITECTURES:
        return
    files = [posixpath.basename(module.path) for module in tally.modules]
    modules = {name for name in files if runtime_in(name) is Runtime.PYTHON}
    versions = [int(found[1]) for module in modules if (found := re.search(r"python3\.(\d+)", module))]
    version = max(versions, default=0)
    if version < _TRAMPOLINES_SINCE or any(name.startswith("jitted-") for name in files):
        return
    at_fault = sum(weight for code, weight in symptoms.figures.culprits.items() if code.module in modules)
    keeps_frames = at_fault <= SERIOUS * amount
    has_trampolines = any(tally.generated[Runtime.PYTHON, has_names] for has_names in (True, False))
    if not keeps_frames and version >= _JITDUMP_SINCE:
        fix = _PYTHON_JITDUMP
    elif has_trampolines:
        return
    elif keeps_frames:
        fix = f"Run Python with `-X perf`, and record with {symptoms.record_chains()}."
    else:
        fix = "Once the interpreter is rebuilt with frame pointers, run it with `-X perf`."
    what = "the stack shows the Python interpreter, but not the Python functions that it runs"
    yield symptoms.advice("debug-files", "interpreter", amount, what, fix)


def _code_of(runtime: Runtime) -> str:
    return f"code that {runtime} generated" if runtime else "generated code"


def _of(sites: Counter[ObstacleSite], runtime: Runtime) -> Counter[ObstacleSite]:
    return Counter({site: amount for site, amount in sites.items() if site.code.runtime is runtime})
