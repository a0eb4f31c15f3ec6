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
        for each in found["advice"]:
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
