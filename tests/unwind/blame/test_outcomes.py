"""Each sample's outcome and blame, on stacks that are acted out by hand."""

import json
import struct

import pytest

from support.process import STACK_TOP, Process


def x86_64(**options):
    return Process(
        "x86_64",
        app=["main", "run", "work", "spin:leaf"],
        libodd=["stub:mostly-keeps", "rounds:red-zone-leaf", "off:miscounts"],
        libskip=["skip:skips"],
        libbreak=["smash:breaks", "crowded:clobbers"],
        **options,
    )


@pytest.fixture
def judge(cli):
    def one_sample(process, *arguments):
        done = cli("stacks", *process.write(), "--format", "jsonl", *arguments)
        assert done.status == 0, done.err
        sample = json.loads(done.out)
        return sample["outcome"], sample["blame"], sample["cause"]

    return one_sample


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        pytest.param("main run work", ("exact", [], None), id="every frame has a record"),
        pytest.param("main", ("exact", [], None), id="the sample is in main"),
        pytest.param("main run work spin", ("near", [], "leaf"), id="a frameless leaf hides its caller"),
        pytest.param("main spin", ("broken", [], "leaf"), id="a frameless leaf hides main"),
        pytest.param(
            "main run skip work", ("gaps", ["libskip"], None), id="a frameless caller hides its own"
        ),
        pytest.param("main run skip", ("gaps", ["libskip"], None), id="the sampled function lacks the flag"),
        pytest.param("main run smash work", ("broken", ["libbreak"], None), id="zero in rbp is no clean end"),
        pytest.param("main run crowded", ("broken", ["libbreak"], None), id="a leaf reuses rbp"),
        pytest.param("main run smash spin", ("broken", ["libbreak"], None), id="the leaf is not to blame"),
        pytest.param(
            "main run skip run smash work",
            ("broken", ["libbreak", "libskip"], None),
            id="blockers past a break",
        ),
        pytest.param("main " + "run " * 130, ("broken", [], "depth-limit"), id="too deep for the kernel"),
    ],
)
def test_outcome_and_blame(judge, calls, expected):
    process = x86_64()
    process.sample(*calls.split())
    assert judge(process) == expected


def test_short_dump_proves_nothing_about_sound_code(judge):
    process = x86_64()
    process.sample("main", "run", "run", "run", "work", dump=32)
    assert judge(process) == ("inconclusive", [], "short-dump")


def test_dump_that_the_kernel_could_not_fill_is_not_too_short(judge):
    process = x86_64()
    process.sample("main", "run", "run", "run", "work", dump=32, dump_size=8192)
    assert judge(process) == ("inconclusive", [], "uncopied-stack")


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ("work run run run main _start", ("exact", [], None)),
        ("work run run skip main _start", ("gaps", ["libskip"], None)),
        ("work run run smash", ("broken", ["libbreak"], None)),
        ("work " + "run " * 126, ("broken", [], "depth-limit")),
    ],
)
def test_recorded_chain_is_judged_beyond_the_end_of_the_dump(judge, chain, expected):
    process = x86_64()
    process.sample("main", "run", "run", "run", "work", dump=32, chain=chain.split())
    assert judge(process) == expected


@pytest.mark.parametrize(
    ("calls", "expected"),
    [("main run rounds", ("inconclusive", [], "hidden-caller")), ("main run off work", ("exact", [], None))],
)
def test_chain_is_judged_by_inference_where_the_tables_fail(judge, calls, expected):
    process = x86_64()
    process.sample(*calls.split())
    assert judge(process) == expected


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("kind", "chain", "expected"),
    [
        ("keeps", "work script stub main _start", ("near", [], "jit")),
        ("breaks", "work script", ("broken", [], "jit")),
    ],
)
def test_chain_through_generated_code_is_told_from_one_that_ends_there(judge, plain, kind, chain, expected):
    process = x86_64(plain=plain)
    process.generate(f"script:{kind}")
    process.sample("main", "stub", "script", "work", chain=chain.split() if plain else None)
    assert judge(process) == expected


def test_fiber_is_whole_at_its_own_function(judge):
    process = Process("x86_64", app=["main", "fiber", "work"], **{"libc.so.6": ["other", ":fiber-exit"]})
    process.sample("fiber", "work", root="")
    assert judge(process) == ("exact", [], None)


def test_passing_a_breaking_function_is_a_fault_even_where_the_dump_ends(judge):
    process = x86_64()
    process.sample("main", "run", "smash", "work", dump=16)
    assert judge(process) == ("broken", ["libbreak"], None)


def test_chain_that_derailed_within_the_dump_is_broken_although_its_replay_left_the_dump(judge):
    process = x86_64()
    # `crowded` has a harmless verdict, and keeps an address in rbp that lies past the dump's end.
    sp, address = STACK_TOP - 256, process.address
    words = [STACK_TOP - 64, address("crowded"), STACK_TOP - 128, address("run")]
    registers = {6: sp, 7: sp, 8: address("work")}
    process.perf.sample(address("work"), registers=registers, stack=struct.pack("<4Q", *words))
    assert judge(process) == ("broken", ["libbreak"], None)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    "chain",
    [
        "work run run run main _start",
        "work run run skip main _start",
        "work run run smash run main _start",
        "work run run smash run",
        "work run run run",
    ],
)
def test_exported_stack_is_cut_exactly_where_the_outcome_says_so(cli, judge, plain, chain):
    process = x86_64(plain=plain)
    process.sample("main", "run", "run", "run", "work", dump=32, chain=chain.split())
    folded = cli("stacks", *process.write(), "--format", "folded", "--chain", "best").out
    assert ("[stack cut]" in folded) == (judge(process)[0] in ("broken", "inconclusive"))


def test_recorded_chain_is_judged_rather_than_the_replay(judge):
    process = x86_64()
    process.sample("main", "run", "run", "work", chain=["work", "run"])
    assert judge(process) == ("broken", [], "unexplained")


def test_dump_and_chain_convict_a_caller_whose_code_looks_harmless(judge):
    process = x86_64()
    process.sample("main", "run", "crowded", "work")  # Its verdict is `leaf`, yet here it has a callee.
    assert judge(process) == ("broken", ["libbreak"], None)


def test_dump_and_verdict_convict_a_caller_although_the_chain_has_its_caller(judge):
    process = x86_64()
    process.sample("main", "run", "skip", "work", "smash", "work", chain=["work", "smash", "run", "main"])
    assert judge(process) == ("gaps", ["libbreak", "libskip"], None)


def test_missing_binary_is_inconclusive(judge):
    process = x86_64()
    process.sample("main", "run", "work")
    del process.files["app"]
    assert judge(process) == ("inconclusive", [], "no-module")


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        (["work", "run", "main", "_start"], ("exact", [], None)),
        (["spin", "run", "main", "_start"], ("near", [], "leaf")),
        (["work", "skip", "main", "_start"], ("gaps", ["libskip"], None)),
        (["work", "smash", 0x1234, "main"], ("broken", ["libbreak"], None)),
        (["work", "smash", "run", "main"], ("gaps", ["libbreak"], None)),
        (["spin"], ("broken", [], "unexplained")),
    ],
)
def test_plain_recording_is_judged_by_verdicts(judge, chain, expected):
    process = x86_64(plain=True)
    process.sample(chain[0], chain=chain)
    assert judge(process) == expected


@pytest.mark.parametrize(
    ("root", "expected"),
    [("start_thread", ("gaps", ["libskip"], None)), ("clone", ("inconclusive", [], "hidden-caller"))],
)
def test_frameless_function_may_be_the_threads_own_only_if_it_hides_the_start_of_the_thread(
    judge, root, expected
):
    process = x86_64(plain=True, libthread=["start_thread", "clone:entry"])
    process.sample("work", chain=["work", "skip", root])
    assert judge(process) == expected


def s390x(release):
    return Process("s390x", release, app=["main", "run", "work"], libmid=["mid:breaks"])


def test_library_without_back_chain_ends_the_chain(judge):
    process = s390x("6.12.0")
    process.sample("main", "run", "mid", "work")
    assert judge(process) == ("broken", ["libmid"], None)


@pytest.mark.parametrize(
    ("release", "arguments", "expected"),
    [
        ("6.7.0", [], ("near", [], "kernel-walker")),
        ("6.12.0", [], ("exact", [], None)),
        ("6.12.0", ["--walker", "s390x-6.7"], ("near", [], "kernel-walker")),
        ("6.7.0", ["--walker", "s390x-6.19"], ("exact", [], None)),
        ("5.14.0", [], ("inconclusive", [], "no-walker")),
    ],
)
def test_stale_frame_of_the_first_s390x_walker_is_the_kernels_fault(judge, release, arguments, expected):
    process = s390x(release)
    process.sample("main", "run", "work")
    assert judge(process, *arguments) == expected
