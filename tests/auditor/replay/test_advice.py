"""The advice of `replay`, which `doctor` must give too, on the recording and on its corpus."""

import pytest

from support.process import Process


def x86_64(**options):
    functions = ["main", "run", "work", "rounds:red-zone-leaf", "off:miscounts", "stub:mostly-keeps"]
    return Process("x86_64", app=functions, libbreak=["smash:breaks"], **options)


@pytest.fixture
def advice(cli):
    """Each message with its fix, by cause."""

    def of(*arguments):
        (found,) = cli("replay", *arguments, "--format", "json").json["recordings"]
        checks = {
            check["id"]: check for check in cli("doctor", *arguments, "--format", "json").json["checks"]
        }
        summary = "".join(cli("replay", *arguments).out.split())  # It keeps no stacks for a flame graph.
        for each in found["advice"]:
            assert "".join(each["message"].split()) in summary
            assert checks[each["check"]]["status"] != "ok"
            assert each["fix"] in checks[each["check"]]["fix"]
        return {each["cause"]: f"{each['message']} {each['fix']}" for each in found["advice"]}

    return of


def test_sound_stacks_need_none(advice):
    process = x86_64(plain=True)
    process.sample("work", chain=["work", "stub", "main", "_start"])
    assert advice(*process.write()) == {}


def test_missing_flag_names_the_function_and_offers_dumps_only_to_a_recording_without(advice):
    for plain in (False, True):
        process = x86_64(plain=plain)
        process.sample("main", "run", "smash", "work", chain=["work", "smash"] if plain else None)
        found = advice(*process.write())
        assert "libbreak (`smash`)" in found["flag-missing"]
        assert "-fno-omit-frame-pointer" in found["flag-missing"]
        assert ("--call-graph dwarf,65528" in found.get("no-dumps", "")) == plain


def test_depth_limit_names_the_setting_though_the_dumps_are_whole(advice):
    process = x86_64()
    process.sample("main", *["run"] * 130)
    assert "kernel.perf_event_max_stack=1024" in advice(*process.write())["depth-limit"]


def test_red_zone_is_no_short_dump(advice):
    process = Process("x86_64", app=["main", "run", "rounds:red-zone-leaf"])
    process.sample("main", "run", "rounds")
    found = advice(*process.write())
    assert list(found) == ["red-zone"]
    assert "app (`rounds`)" in found["red-zone"]
    assert "perf record -g" in found["red-zone"]


def test_short_dump_names_the_option_of_the_recorder(cli, advice):
    process = x86_64()
    process.sample("main", "run", "run", "run", "work", dump=32)
    assert "--call-graph dwarf,65528" in advice(*process.write())["short-dump"]
    cli("pack", *process.write(), "-o", "packed.uac")
    assert "--dump-size 65528" in advice("packed.uac")["short-dump"]


def test_wrong_cfi_names_its_function_and_the_instruction_also_from_a_corpus(cli, advice):
    process = x86_64()
    process.sample("main", "stub", "off", "work")
    found = advice(*process.write())
    assert "astray in app (`off`): after the instruction at" in found["wrong-table"]
    cli("pack", *process.write(), "-o", "packed.uac")
    assert advice("packed.uac") == found


@pytest.mark.parametrize(
    ("runtime", "kind", "option"),
    [
        ("libjvm.so", "breaks", "-XX:+PreserveFramePointer"),
        ("libjvm.so", "keeps", "DumpPerfMapAtExit"),
        ("libnode.so.108", "keeps", "--perf-basic-prof"),
        ("libpython3.12.so.1.0", "keeps", "-X perf"),
        ("beam.smp", "keeps", "+JPperf true"),
        ("opcache.so", "breaks", "opcache.jit=off"),
        ("libcoreclr.so", "keeps", "DOTNET_PerfMapEnabled=1"),
    ],
)
def test_generated_code_gets_the_option_of_its_runtime(cli, runtime, kind, option):
    process = x86_64(plain=True)
    process.generate(f"script:{kind}", runtime)
    process.sample("script", chain=["script", "run", "main"] if kind == "keeps" else ["script"])
    (found,) = cli("replay", *process.write(), "--format", "json").json["recordings"]
    assert option in found["advice"][0]["fix"]
    assert len(found["advice"]) == (1 if kind == "keeps" else 2)


def test_dumps_are_not_offered_where_generated_code_would_end_them(advice):
    process = x86_64(plain=True)
    process.generate("script")
    process.sample("smash", chain=["smash"])
    assert list(advice(*process.write())) == ["flag-missing"]


def test_dumps_are_not_offered_for_c_that_go_has_called(advice):
    process = Process("x86_64", plain=True, app=["main", "runtime.asmcgocall", "work"], liba=["smash:breaks"])
    process.sample("smash", chain=["smash"], count=9)
    assert "no-dumps" in advice(*process.write())
    process.sample("work", chain=["work", "runtime.asmcgocall", "main"])
    assert "no-dumps" not in advice(*process.write())


def test_missing_binary_is_named(advice):
    process = x86_64()
    process.sample("main", "run", "smash")
    del process.files["libbreak"]
    assert "not found: /libbreak" in advice(*process.write())["no-module"]


def test_stack_beyond_the_largest_dump_is_sent_to_the_kernels_chain(advice):
    process = x86_64()
    process.sample("main", *["run"] * 4200, dump=65000, chain=["run", "run", "main"])
    text = advice(*process.write())["short-dump"]
    assert "No dump can be large enough" in text
    assert "dwarf" not in text


def test_each_library_has_one_fix_in_the_order_of_harm_and_dumps_are_offered_once(cli):
    process = Process("x86_64", plain=True, app=["main"], liba=["a:breaks"], libb=["b:breaks"])
    process.sample("a", chain=["a"], count=2)
    process.sample("b", chain=["b"], count=5)
    faults = cli("doctor", *process.write(), "--format", "json").json["faults"]
    assert [fault["message"].split(" frames in ")[1][:4] for fault in faults] == ["libb", "liba"]
    assert cli("doctor", *process.write()).out.count("--call-graph dwarf") == 1


def test_frameless_leaf_explains_the_missing_parent(advice):
    process = Process("x86_64", plain=True, app=["main", "run", "sum:leaf"])
    process.sample("sum", chain=["sum", "main", "_start"])
    found = advice(*process.write())
    assert "a flame graph leaves out its parent: app (`sum`)" in found["leaf"]
    assert "no-dumps" in found


def test_s390x_is_never_told_a_plain_g(advice):
    process = Process("s390x", app=["main", "run"])
    process.sample("main", *["run"] * 130)
    text = advice(*process.write())["depth-limit"]
    assert "--call-graph fp" in text
    assert "record -g" not in text


def test_luajit_is_promised_no_rebuild(advice):
    process = Process("x86_64", plain=True, luajit=["main", "interpret:breaks"])
    process.sample("interpret", chain=["interpret"])
    found = advice(*process.write())
    assert "luajit -jp" in found["assembly"]
    assert "CFLAGS" not in " ".join(found.values())


@pytest.mark.parametrize(
    ("version", "kind", "option"),
    [
        ("3.11", "keeps", None),
        ("3.12", "keeps", "Run Python with `-X perf`"),
        ("3.12", "breaks", "Once the interpreter is rebuilt"),
        ("3.13", "breaks", "-X perf_jit"),
    ],
)
def test_python_gets_the_option_that_works_with_its_build(advice, version, kind, option):
    process = Process("x86_64", **{f"python{version}": ["main", f"evaluate:{kind}"]})
    process.sample("main", "evaluate")
    text = advice(*process.write()).get("interpreter")
    assert option in text if option else text is None


def test_option_is_not_offered_where_most_chains_pass_through_the_generated_code(advice):
    process = x86_64(plain=True)
    process.generate("script:keeps", "libjvm.so")
    process.sample("script", chain=["script", "run", "main"], count=8)
    process.sample("script", chain=["script"], count=2)
    assert "PreserveFramePointer" not in " ".join(advice(*process.write()).values())
