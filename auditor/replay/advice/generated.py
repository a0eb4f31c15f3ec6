"""Advice on generated code: each runtime has its own options for frames and for names."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from unwind_audit.auditor.replay.advice.symptoms import MEND_THE_CHAIN, USE_THE_CHAIN, Symptoms, by_code
from unwind_audit.auditor.replay.measured import ObstacleSite
from unwind_audit.reports.model.recording import Advice
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.walks.runtimes import Runtime


class _Options(NamedTuple):
    frames: str
    names: str


_NO_OPTION = "{} has no option for this. Its own profiler shows these stacks."
_OPTIONS = {
    Runtime.JAVA: _Options(
        "Run Java with `-XX:+PreserveFramePointer`.",
        "Run Java 17 or later with `-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`, or run "
        "`jcmd PID Compiler.perfmap` after recording.",
    ),
    Runtime.DOTNET: _Options(_NO_OPTION.format(".NET"), "Run it with `DOTNET_PerfMapEnabled=1`."),
    Runtime.MONO: _Options("Run it with `MONO_DEBUG=disable_omit_fp`.", "Run mono with `--jitmap`."),
    Runtime.NODE: _Options(
        "V8 keeps frame pointers unasked, and has no option for it. `node --cpu-prof` shows these stacks.",
        "Run node with `--perf-basic-prof`, and add `--interpreted-frames-native-stack` to name the "
        "functions that it interprets.",
    ),
    Runtime.V8: _Options(_NO_OPTION.format("V8"), "Give V8 `--perf-basic-prof`, as through `--js-flags`."),
    Runtime.ERLANG: _Options("Run erl with `+JPperf true`.", "Run erl with `+JPperf true`."),
    Runtime.LUAJIT: _Options(_NO_OPTION.format("LuaJIT"), "Build LuaJIT with `-DLUAJIT_USE_PERFTOOLS`."),
    Runtime.RUBY: _Options(
        "Run Ruby 3.3 or later with `--yjit-perf`.", "Run Ruby 3.3 or later with `--yjit-perf`."
    ),
    Runtime.PYTHON: _Options(
        "The trampolines of `python -X perf` need an interpreter that was built with frame pointers. For "
        "any other, Python 3.13 has `-X perf_jit`, which works with `perf inject --jit`.",
        "Run Python 3.12 or later with `-X perf`, or with `PYTHONPERFSUPPORT=1`.",
    ),
    Runtime.UNKNOWN: _Options(
        "Make the JIT compiler keep frame pointers.", "Have the JIT compiler write /tmp/perf-PID.map."
    ),
}


def of_generated_code(evidence: Symptoms) -> Iterator[Advice]:
    cause = Obstacle.GENERATED
    for runtime, options in _OPTIONS.items():
        code = f"code that {runtime} generated" if runtime else "generated code"
        ends, cuts = _of(evidence.obstacles(cause), runtime), _of(evidence.cuts(cause), runtime)
        if evidence.exceeds(ends.total()):
            named = Counter({each: amount for each, amount in by_code(ends).items() if each.is_named})
            what = f"the kernel's chain ends in {code}" + (f": {evidence.named(named)}" if named else "")
            then = "Record with `perf record -g`: dumps do not get past JIT code." * evidence.has_dumps
            yield evidence.advice("frame-pointers", cause, ends.total(), what, options.frames, then)
        elif evidence.exceeds(cuts.total()):
            what = f"unwinding the stack dump ends in {code}, which has no unwind tables"
            fix = USE_THE_CHAIN if evidence.chain_gets_past(cuts) else MEND_THE_CHAIN
            yield evidence.advice("unwind-tables", cause, cuts.total(), what, fix)
        unnamed = evidence.measured.generated[runtime, False]
        if evidence.exceeds(unnamed):
            yield evidence.advice("debug-files", cause, unnamed, f"{code} has no names", options.names)


def _of(spots: Counter[ObstacleSite], runtime: Runtime) -> Counter[ObstacleSite]:
    return Counter({spot: amount for spot, amount in spots.items() if spot.code.runtime is runtime})
