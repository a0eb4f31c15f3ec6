from dataclasses import replace

import pytest

from support.results import binary, finding, full_result, large_result, package, recording, result, said, save
from unwind_audit.reports.content.figures import brief, percent
from unwind_audit.reports.formats import render
from unwind_audit.reports.model.recording import Estimate, Outcomes
from unwind_audit.reports.model.result import Gate, Problem, Run, SourceFile
from unwind_audit.reports.terminal import summary
from unwind_audit.reports.terminal.screen import Screen, Verbosity
from unwind_audit.text import listed


@pytest.mark.parametrize(
    ("part", "text"),
    [
        (0, "0%"),
        (1, "<0.1%"),
        (400, "0.4%"),
        (41_200, "41%"),
        (99_600, "99.6%"),
        (99_999, ">99.9%"),
        (100_000, "100%"),
    ],
)
def test_rounding_never_makes_0_or_100(part, text):
    assert percent(part, 100_000) == text


def test_long_lists_are_cut_with_a_count():
    assert [listed("abcde"[:n], 2) for n in (0, 1, 2, 3, 5)] == [
        "",
        "a",
        "a and b",
        "a, b and c",
        "a, b and 3 more",
    ]


def drawn(of, verbosity=Verbosity.NORMAL):
    screen = Screen(verbosity=verbosity)
    summary.draw(screen, of)
    return screen


def verbose(of):
    return " ".join(drawn(of, Verbosity.VERBOSE).text().split())


def test_summary_has_every_part_of_a_result():
    text = said(full_result())
    assert text.startswith(
        "INCOMPLETE Not everything was audited: 1 problem. 1 finding in 1 source package fails"
    )
    for part in (
        "scope 5 binaries in 4 packages on s390x and x86_64; 1 recording; policy default",
        "also 1 warning (cfi-gap), 1 waived; -v shows every finding",
        "problem cut.rpm: the payload ends early hint fetch it again",
        "libmid error backchain: /usr/lib64/libmid.so.1 (s390x) 40 of 40",
        "evidence OPTFLAGS has -mbackchain fix Append to `CFLAGS`",
        "unchecked debuglink: no debuginfo was given",
        "expired waiver of eh-frame for old, on 2025-01-01 (waivers.toml:9)",
        "unused waiver of eh-frame for gone",
        "copr 1 failed: gcc (fedora-rawhide-s390x)",
        "measured 412 of 1,000 samples (41%) have sound stacks; 330 with gaps, 201 broken, 57 inconclusive",
        "culprits libmid (500 samples) and glibc",
        "estimated 75% to 84% of 1,000 samples after rebuilding libmid",
        "advice Deep. fix Dump more.",
    ):
        assert part in text
    assert "/usr/bin/legacy" not in text  # It is waived.
    assert "/usr/bin/zip" not in text  # It only has a warning.


def test_verbose_summary_has_every_finding_with_its_functions():
    text = verbose(full_result())
    for part in ("waived backchain: /usr/bin/legacy", "warning cfi-gap: /usr/bin/zip", "parse, hash and 38"):
        assert part in text


def test_quiet_summary_keeps_a_line_for_each_error():
    assert drawn(full_result(), Verbosity.QUIET).errors().splitlines() == [
        "problem: cut.rpm: the payload ends early",
        f"error: backchain: /usr/lib64/libmid.so.1 (s390x): {finding().message}",
    ]


def test_pass_takes_at_most_five_lines_however_much_there_is_to_say(cli):
    full = full_result()
    milder = tuple(each for each in full.findings if not each.fails)
    save(replace(full, passed=True, complete=True, problems=(), findings=milder, recordings=()), "r.json")
    lines = cli("report", "r.json").out.splitlines()
    assert [line.split()[0] for line in lines] == ["PASSED", "caution", "scope", "unchecked", "wrote"]
    assert lines[0].endswith("-v shows 1 warning (cfi-gap), 1 waived.")
    assert "gcc (fedora-rawhide-s390x)" in lines[1]


@pytest.mark.parametrize("findings", [[], [finding()]], ids=["pass", "failure"])
def test_settings_file_is_named_with_its_filters(findings):
    run = Run(settings="unwind-audit.toml", filters=("package = zlib",))
    assert "settings unwind-audit.toml sets package = zlib" in said(result([], findings, run=run))


def test_failure_ends_with_the_lines_to_paste_unwrapped():
    long = "%global flags " + "-fsomething " * 20 + "-mbackchain"
    text = render(result([], [finding(fix=f"Add these lines:\n`%ifarch s390x`\n`{long}`\n`%endif`")]), "text")
    assert text.endswith(f"fix        Add these lines:\n\n%ifarch s390x\n{long}\n%endif\n")


def test_only_verbose_summary_says_how_to_measure():
    passed = result([package("tool", binary())])
    assert "measured" not in said(passed)
    assert "unwind-audit record" in verbose(passed)


def test_large_tree_opens_with_a_table_by_cause_and_stays_short():
    findings = [finding(name, rule="debuglink", cause="stripped") for name in "abcde"]
    findings += [finding(name, f"/{n}") for name in "ab" for n in range(3)] + [finding("c", cause="rust")]
    rows = render(result([], findings), "text").split("\n\n")[1].splitlines()
    assert [" ".join(row.split()) for row in rows[1:4]] == [
        "flags-ignored 2 6 a, b",
        "rust 1 1 c",
        "rule debuglink 5 5 a, b, c",
    ]
    text = render(large_result(3000), "text")
    assert len(text.splitlines()) < 45
    assert "997 more source packages" in text


def test_package_that_breaks_most_samples_comes_first():
    findings = [finding("aardvark"), finding("aardvark", "/usr/bin/b"), finding("libmid")]
    text = said(result([], findings, recordings=(recording(),)))
    assert text.index("libmid") < text.index("aardvark")


def test_findings_known_from_the_baseline_are_only_counted():
    known = finding("old", baseline="known", fails=False)
    text = said(result([], [known], gate=Gate(baseline="base.json")))
    assert text.startswith("PASSED No new finding fails") and "1 known from the baseline" in text
    assert "/usr/bin/tool" not in text


def test_replay_gives_the_fuller_view_and_no_verdict():
    text = verbose(result(recordings=(recording(),), checks=()))
    assert "PASSED" not in text
    for part in (
        "parse in libmid.so.1: breaks",
        "Assembly without a frame",
        "s390x-6.7 40%",
        "940 of 1,000",
        ".sframe",
        "/opt/plugin.so",
        "12 records were lost",
    ):
        assert part in text


@pytest.mark.parametrize("format", ["text", "html", "markdown", "wiki"])
def test_inferred_figures_say_so(format):
    text = render(result(recordings=(recording(basis="inferred"),)), format)
    assert "inferred" in text.lower() and "appear to have sound stacks" in text


def test_samples_that_could_not_be_judged_are_not_0_percent_sound():
    unjudged = replace(recording(), outcomes=Outcomes(inconclusive=1000), blame=(), plan=())
    text = said(result(recordings=(unjudged,)))
    assert "none of 1,000 samples could be judged" in text and "The dump ran out" in text
    assert "(0%)" not in text


def test_repeated_fix_and_the_same_fault_elsewhere_are_only_mentioned():
    elsewhere = finding("a", rule="frame-pointer", arch="x86_64", fix="Another flag.")
    text = said(result([], [finding("a"), elsewhere, finding("b")]))
    assert text.count("Append to") == 1 and "fix The same as for a." in text
    assert "also frame-pointer: /usr/bin/tool (x86_64)" in text and "Another flag" not in text


def test_loose_files_are_not_called_source_packages():
    assert "1 finding in 1 file fails" in said(result([package("tool", binary(), kind="file")], [finding()]))


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("malloc", "malloc"),
        ("encoding/json.(*decodeState).object", "encoding/json.(*decodeState).object"),
        ("void std::__detail::_Executor<std::pair<a, b>, true>::_M_dfs(long) const", "_Executor::_M_dfs"),
        ("std::ctype<char> const& std::use_facet<std::ctype<char>>(std::locale const&)", "std::use_facet"),
        ("v8::(anonymous namespace)::Invoke(v8::Isolate*)", "Invoke"),
        ("a::B<int>::operator()(int) const", "B::operator()"),
        ("std::ostream::operator<<(int)", "ostream::operator<<"),
        ("operator new(unsigned long)", "operator new"),
        ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "Vec::drop"),
        ("a::b<unclosed", "a::b<unclosed"),
    ],
)
def test_long_names_keep_their_class_and_function(name, short):
    assert brief(name) == short


def test_figures_of_a_grouped_finding_are_given_for_one_file():
    text = said(result([], [finding(), finding(arch="ppc64", extent=50, message="20 of 40")]))
    assert "backchain: /usr/bin/tool (s390x) 40 of 40" in text
    assert "likewise /usr/bin/tool (ppc64)" in text


def test_incomplete_replay_says_so_first():
    problems = (Problem(input="cut.rpm", message="cut short"),)
    assert said(result(recordings=(recording(),), checks=(), problems=problems)).startswith("INCOMPLETE")


def test_inference_names_no_sole_cause():
    inferred = result(recordings=(recording(basis="inferred"),), checks=())
    assert "only culprit" not in said(inferred)
    assert "Measured outcomes" not in render(inferred, "html")


@pytest.mark.parametrize("format", ["text", "html", "markdown", "wiki"])
def test_recording_of_other_programs_is_not_passed_off_as_the_packages(format):
    related, foreign = (
        render(result([package("tool", binary())], recordings=(each,)), format)
        for each in (recording(), recording(modules=()))
    )
    assert "No stack of this recording" in foreign and "No stack of this recording" not in related


def test_many_workloads_get_a_line_each_and_share_their_notes():
    text = said(result(recordings=tuple(recording(workload=name, emulated=True) for name in "abcde")))
    assert "measured e: 41% of 1,000 samples; estimated 85% to 92% after rebuilding libmid and glibc" in text
    assert text.count("12 records were lost") == text.count("not of time") == 1


def test_new_finding_is_named_although_its_cause_is_the_distribution():
    names = "abcd"
    packages = [package(name, binary(f"/{name}", "off"), kind="rpm") for name in names]
    known = [
        finding(name, f"/{name}", cause="opted-out", baseline="known", fails=False) for name in names[1:]
    ]
    text = said(result(packages, [*known, finding("a", "/a", cause="opted-out", baseline="new")]))
    assert "does not ask for the flag on s390x files /a cause" in text


def test_each_escaped_file_is_named_and_a_finding_that_names_none_follows():
    def escaped(path, name):
        files = (SourceFile(name=name, functions=1),) if name else ()
        return finding(path=path, message=f"from {name}", fix=f"Compile {name}.", source_files=files)

    text = said(result([], [escaped("/tool", ""), escaped("/a.a", "hash.o"), escaped("/b.so", "poll.c")]))
    assert "likewise /tool (s390x) fix Compile hash.o." in text
    assert "fix Compile poll.c." in text


def test_estimate_that_says_nothing_is_joined_to_the_next_step():
    vague, known = Estimate(rebuild=("libmid",), sound_low=0, sound_high=1000), recording().plan[1]
    text = said(result(recordings=(recording(plan=(vague, known)),), checks=()))
    assert "85% to 92% of 1,000 samples after rebuilding libmid and glibc" in text
    assert "unknown share" not in text
