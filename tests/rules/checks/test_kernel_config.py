import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unwind_audit.auditor.commands.doctor import host
from unwind_audit.auditor.record import readiness
from unwind_audit.auditor.scan.kernel_config import kernel_facts
from unwind_audit.rules.checks.kernel_config import check as rule
from unwind_audit.rules.requirements import Requirements
from unwind_audit.rules.rule import Pass, Unknown

PERF = "PERF_EVENTS HAVE_PERF_REGS HAVE_PERF_USER_STACK_DUMP"


def config(options, release="6.12.0", arch="x86"):
    lines = ["#", f"# Linux/{arch} {release} Kernel Configuration", "# CONFIG_FRAME_POINTER is not set"]
    return "\n".join([*lines, *(f"CONFIG_{option}=y" for option in options.split()), ""])


def judged(options, **heading):
    return rule.check(kernel_facts("config", config(options, **heading)), Requirements())


@pytest.mark.parametrize(
    "options",
    ["X86_64 UNWINDER_ORC", "X86_32 FRAME_POINTER", "ARM64 FRAME_POINTER", "ARM ARM_UNWIND", "S390", "PPC64"],
)
def test_frame_pointers_or_their_replacement_pass(options):
    assert judged(f"{PERF} {options}") == Pass()


@pytest.mark.parametrize(
    ("options", "release", "cause", "words"),
    [
        (f"{PERF} S390", "6.6.30", "user-walker", "no walker"),
        (f"{PERF} S390", "6.8.0", "user-walker", "s390x-6.7"),
        (f"{PERF} MIPS KALLSYMS CPU_LITTLE_ENDIAN", "6.12.0", "user-walker", "mipsel"),
        (f"{PERF} RISCV 64BIT", "6.12.0", "kernel-stacks", "set CONFIG_FRAME_POINTER=y"),
        (f"{PERF} X86_64 UNWINDER_GUESS", "6.12.0", "kernel-stacks", "set CONFIG_UNWINDER_ORC=y"),
        ("PERF_EVENTS RISCV 64BIT FRAME_POINTER", "5.3.0", "stack-dumps", "CONFIG_HAVE_PERF_USER_STACK_DUMP"),
        ("X86_64 UNWINDER_ORC", "6.12.0", "perf-events", "set CONFIG_PERF_EVENTS=y"),
    ],
)
def test_each_fault_has_its_cause_and_fix(options, release, cause, words):
    violation = judged(options, release=release)
    assert violation.cause == cause
    assert words in f"{violation.message} {violation.fix}"


def test_unknown_architecture_or_release_is_never_a_pass():
    assert "loongarch" in judged(f"{PERF} UNWINDER_ORC", arch="loongarch").reason
    assert isinstance(judged(f"{PERF} S390", release="unnumbered"), Unknown)


@pytest.mark.parametrize(
    ("path", "release"),
    [
        ("/boot/config-6.1.0-13-s390x", "6.1.0-13-s390x"),
        ("/usr/lib/modules/6.11.4-301.fc41.s390x/config", "6.11.4-301.fc41.s390x"),
        ("linux/.config", "6.12.0"),
    ],
)
def test_release_comes_from_the_path_before_the_heading(path, release):
    facts = kernel_facts(path, config("S390 PERF_EVENTS EXT4_FS"), "noarch")
    assert (facts.arch, facts.release, facts.options) == ("s390x", release, {"PERF_EVENTS": "y"})


@pytest.mark.parametrize("text", ["", "colour=blue\n", "CONFIG_PERF_EVENTS=y\n"])
def test_other_text_and_fragments_are_no_config(text):
    assert kernel_facts("/boot/config-6.1", text, "x86_64") is None


@given(st.integers(0, 200), st.integers(0, 200), st.text(max_size=8))
def test_damaged_config_never_passes_without_perf_events(start, end, noise):
    text = config(f"{PERF} X86_64 UNWINDER_ORC")
    text = text[:start] + noise + text[max(start, end) :]
    facts = kernel_facts("config", text)
    if facts is not None and rule.check(facts, Requirements()) == Pass():
        assert "CONFIG_PERF_EVENTS=y" in text


def test_doctor_checks_a_gzipped_config(cli, tmp_path):
    (tmp_path / "config.gz").write_bytes(gzip.compress(config(f"{PERF} S390", "6.7.2").encode()))
    done = cli("doctor", "--kernel-config", "config.gz", "--format", "json")
    walker, options = done.json["checks"]
    assert (done.status, walker["id"], walker["status"], options["status"]) == (
        1,
        "kernel-walker",
        "fail",
        "ok",
    )
    assert "s390x-6.10" in walker["fix"]
    assert "back chain" in options["message"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"hello", "not a whole kernel config"),
        (b"\x1f\x8b\x08", "ended"),
        (gzip.compress(bytes(9 << 20)), "limit"),
    ],
    ids=["text", "cut", "huge"],
)
def test_doctor_refuses_a_bad_config(cli, tmp_path, data, words):
    (tmp_path / "config").write_bytes(data)
    done = cli("doctor", "--kernel-config", "config")
    assert done.status == 3
    assert words in done.err


@pytest.mark.parametrize(
    ("level", "capabilities", "all_cpus", "status"),
    [
        (2, 0, False, "ok"),
        (2, 0, True, "fail"),
        (0, 0, True, "ok"),
        (3, 0, False, "fail"),
        (4, 1 << 21, True, "ok"),
        ("", 1 << 21, False, "fail"),
    ],
)
def test_permission_to_sample(tmp_path, monkeypatch, level, capabilities, all_cpus, status):
    for name, text in {
        "sys/kernel/perf_event_paranoid": level,
        "self/status": f"CapEff:\t{capabilities:x}",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(readiness, "PROC", tmp_path)
    check = host.permission_check(all_cpus)
    assert (check.status, bool(check.fix)) == (status, status == "fail")


def test_doctor_checks_this_host_and_misses_perf(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    done = cli("doctor", "--format", "json")
    checks = {check["id"]: check for check in done.json["checks"]}
    assert list(checks) == ["perf", "perf-event-paranoid", "kernel-walker", "kernel-config", "libc"]
    assert (done.status, checks["perf"]["status"]) == (1, "fail")
    assert "linux-perf" in checks["perf"]["fix"]
