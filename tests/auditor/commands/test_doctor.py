from pathlib import Path

import pytest

from support import elfwriter
from support.perfwriter import BASIC, CALLCHAIN, KERNEL, Attr, PerfWriter
from support.process import Process
from support.rpmwriter import write_rpm


@pytest.fixture
def doctor(cli):
    """The exit status, and the checks that are not ok."""

    def run(*arguments):
        done = cli("doctor", *arguments, "--format", "json")
        checks = done.json["checks"]
        assert all(bool(check["fix"]) == (check["status"] != "ok") for check in checks)
        return done.status, {check["id"]: check for check in checks if check["status"] != "ok"}

    return run


def process(arch="x86_64", **options):
    made = Process(arch, app=["main"], libwork=["work"], **options)
    made.sample("main", "work", count=3, chain=["work", "main"] if options.get("plain") else None)
    return made


def only(outcome, id, status):
    exit_status, faults = outcome
    assert {name: check["status"] for name, check in faults.items()} == {id: status}
    assert exit_status == (status == "fail")
    return f"{faults[id]['message']} {faults[id]['fix']}"


def written(perf):
    Path("perf.data").write_bytes(perf.file())
    return "perf.data"


@pytest.mark.parametrize("arch", ["x86_64", "s390x"])
@pytest.mark.parametrize("plain", [False, True])
def test_sound_recording_has_no_fault(doctor, arch, plain):
    assert doctor(*process(arch, plain=plain).write()) == (0, {})


def test_verbose_text_has_a_line_for_each_check_and_keeps_names_harmless(cli):
    made = process()
    made.perf.mmap(0x1000, 0x2000, "/lib\x1b[2Jx")
    made.perf.sample(0x1000)
    out = cli("doctor", *made.write(), "-v").out
    assert "\nok         file: 4 samples from x86_64, Linux 6.12.0\n" in out
    assert "/lib\\x1b[2Jx (in 1 stack): not found" in out
    assert "\nfix  " in out


@pytest.mark.parametrize(
    ("fields", "words"), [(BASIC, "no call graphs"), (BASIC | CALLCHAIN, "kernel frames only")]
)
def test_missing_call_graphs(doctor, fields, words):
    perf = PerfWriter(Attr(fields))
    perf.sample(kernel=True, entries=[KERNEL, 1, 2])
    assert words in only(doctor(written(perf)), "call-graph", "fail")


def test_chains_cut_at_the_limit(doctor):
    made = process(plain=True)
    made.sample("main", "work", chain=["work"] * 127)
    assert "perf_event_max_stack" in only(doctor(*made.write()), "call-graph", "warn")


def test_reduced_registers(doctor):
    made = Process("x86_64", app=["main"])
    made.perf.attrs[0].register_mask = 0x180
    made.sample("main")
    assert "frame pointer" in only(doctor(*made.write()), "registers", "fail")


def test_short_dumps_warn_only_over_a_fifth(doctor):
    made = process()
    made.sample("main", "work")
    made.sample("main", "work", dump=8)
    assert doctor(*made.write()) == (0, {})
    made.sample("main", "work", dump=8)
    assert "dwarf,65528" in only(doctor(*made.write()), "stack-dump", "warn")


def test_every_dump_marked_empty_can_be_trusted_on_request(doctor):
    made = process()
    samples = [record for record in made.perf.records if record[0] == 9]
    made.perf.records[-3:] = [record[:-8] + bytes(8) for record in samples]  # dyn_size comes last.
    assert "--trust-stack-size" in only(doctor(*made.write()), "stack-dump", "fail")
    assert doctor(*made.write(), "--trust-stack-size") == (0, {})


def test_lost_records(doctor):
    made = process()
    made.perf.lost(12)
    assert "12 records" in only(doctor(*made.write()), "lost-records", "warn")


def test_samples_outside_every_mapping(doctor):
    made = process()
    made.perf.sample(0x666)
    assert "1 of 4 samples" in only(doctor(*made.write()), "mappings", "warn")


def test_module_of_another_build(doctor):
    made = process()
    made.files["libwork"] = made.files["app"]
    assert "/libwork (in 3 stacks): the file under sysroot is from another build" in only(
        doctor(*made.write()), "modules", "fail"
    )


@pytest.mark.parametrize(
    ("options", "id", "status", "words"),
    [
        ({"table": ".debug_frame"}, "unwind-tables", "warn", "only in .debug_frame"),
        ({"table": None}, "unwind-tables", "warn", "no unwind table in libwork"),
        ({"symbols": None}, "debug-files", "warn", "libwork"),
    ],
)
def test_module_that_lacks_something(doctor, options, id, status, words):
    made = process(plain=True)
    build_id = elfwriter.load(made.files["libwork"]).build_id()
    made.files["libwork"] = elfwriter.program(
        "x86_64", [elfwriter.keeping("x86_64")], build_id=build_id, **options
    )
    assert words in only(doctor(*made.write()), id, status)


def test_generated_code_is_no_missing_module(doctor):
    made = process()
    made.perf.mmap(0x1000, 0x2000, "//anon")
    made.perf.sample(0x1000, registers={8: 0x1000, 7: 0x8000}, stack=bytes(512))
    faults = doctor(*made.write())[1]
    assert set(faults) == {"frame-pointers", "debug-files"}
    assert "JIT" in faults["frame-pointers"]["fix"]


def test_library_without_frame_pointers(doctor):
    made = Process("s390x", app=["main"], libslow=[f"f{n}:breaks" for n in range(9)])
    made.sample("main", "f0")
    text = only(doctor(*made.write()), "frame-pointers", "warn")
    assert "libslow" in text
    assert "-mbackchain" in text


@pytest.mark.parametrize(
    ("release", "plain", "status", "words"),
    [
        ("6.7.0", True, "fail", "stale return address"),
        ("6.7.0", False, "warn", "dumps do not depend on it"),
        ("6.1.0", False, "warn", "no walker"),
        ("5.14.0-503.el9.s390x", True, "warn", "backport"),
    ],
)
def test_s390x_walker_by_release(doctor, release, plain, status, words):
    assert words in only(
        doctor(*process("s390x", release=release, plain=plain).write()), "kernel-walker", status
    )


def test_config_comes_from_the_kernel_package_of_that_release(doctor):
    config = b"# Linux/x86 6.12.0 Kernel Configuration\nCONFIG_X86_64=y\nCONFIG_PERF_EVENTS=y\n"
    for release in ("6.12.0", "6.13.0"):
        write_rpm(release, "kernel-core", {f"/lib/modules/{release}/config": config})
    assert doctor(*process().write(), "6.13.0", "-j1") == (0, {})
    assert "UNWINDER_ORC" in only(doctor(*process().write(), "6.12.0", "-j1"), "kernel-config", "fail")


def test_unknown_architecture_is_named(doctor):
    perf = PerfWriter(machine="loongarch64")
    perf.sample(kernel=True, registers={}, stack=bytes(512))
    assert "loongarch64" in only(doctor(written(perf)), "kernel-walker", "warn")


def test_recording_that_is_empty_cut_or_absent(doctor):
    idle = PerfWriter()
    idle.comm("idle")
    assert "no samples" in only(doctor(written(idle)), "file", "fail")
    arguments = process().write()
    Path("perf.data").write_bytes(Path("perf.data").read_bytes()[:-400])
    assert "truncated" in only(doctor(*arguments), "file", "fail")
    status, faults = doctor("absent.data")
    assert (status, faults["file"]["message"]) == (3, "absent.data: No such file or directory")


@pytest.mark.parametrize(
    ("name", "id"),
    [
        ("x86_64/all", None),
        ("ppc64le/all", None),
        ("x86_64/regs-ip-sp", "registers"),
        ("x86_64/dump-64", "stack-dump"),
        ("x86_64/killed", "file"),
        ("mipsel/mixed-fp", "kernel-walker"),
    ],
)
def test_real_recordings(doctor, data, name, id):
    folder = data / "recordings" / name
    faults = doctor(folder / "perf.data", "--sysroot", folder.parent / "sysroot")[1]
    # The set has no libc and no vDSO, but all of the workload.
    assert "/opt/workload" not in faults.pop("modules", {"message": ""})["message"]
    assert set(faults) - {"debug-files", "frame-pointers", "kernel-config"} == ({id} if id else set())


def test_flat_chains_without_dumps_fail(doctor):
    made = Process("x86_64", app=["main"], libwork=["work"], plain=True)
    made.sample("main", "work", count=3, chain=["work"])
    assert "3 of 3 samples, the kernel's chain ends in libwork (`work`)" in only(
        doctor(*made.write()), "call-graph", "fail"
    )
