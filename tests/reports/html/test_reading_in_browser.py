"""Does a reader's jobs in headless Chromium: finds a file, follows a link, prints, and pastes a fix."""

from pathlib import Path

import pytest
from selenium.webdriver.support.select import Select

from support.results import binary, finding, full_result, large_result, package, recording, result, save
from unwind_audit.reports.html import budget
from unwind_audit.reports.html.report import render_site
from unwind_audit.reports.model.result import Check, Gate, Problem, SourceFile

pytestmark = pytest.mark.system


@pytest.fixture
def site(monkeypatch):
    """Writes a report of several pages. Its index has a part of glibc, and nothing of openssh."""
    monkeypatch.setattr(budget, "PAGE", 30_000)
    monkeypatch.setattr(budget, "SOURCE_ROOMS", (10_000,))
    paths = [f"/usr/lib64/gconv/ISO{number}.so" for number in range(40)]
    large, file = large_result(60), SourceFile(name="cipher.c", functions=3)
    packages = [
        package("glibc", *(binary(path, "off") for path in paths)),
        package("clients", binary("/usr/bin/ssh", "off"), binary("/usr/bin/scp"), source="zz-openssh"),
    ]
    findings = [
        *(finding("glibc", path) for path in paths),
        finding("clients", "/usr/bin/ssh", source="zz-openssh", source_files=(file,)),
    ]
    for name, page in render_site(result([*large.packages, *packages], [*large.findings, *findings])):
        Path(name).write_text(page)


@pytest.mark.parametrize("name", ["/usr/bin/ssh", "cipher.c", "/usr/bin/scp"])
def test_index_finds_a_file_of_a_package_on_another_page(browser, site, name):
    browser.open("index.html")
    assert "zz-openssh" not in browser.sources()
    browser.one("#findings input").send_keys(name)
    assert browser.texts(".elsewhere a") == ["zz-openssh"] and browser.texts(".no-match") == []
    browser.click(browser.one(".elsewhere .found a"))
    browser.wait(lambda: browser.texts("[open] .name b") == ["zz-openssh"])


def test_later_page_says_that_it_searches_only_itself_and_hands_the_search_on(browser, site):
    browser.open("packages-1.html")
    browser.one(".sources input").send_keys("/usr/bin/ssh")
    assert "on this page" in browser.texts(".no-match")[0]
    browser.click(browser.one(".search-all"))
    browser.wait(lambda: browser.texts(".elsewhere a") == ["zz-openssh"])


def test_entry_that_is_cut_short_leads_to_its_whole_page_and_is_searched_whole(browser, site):
    last = "/usr/lib64/gconv/ISO39.so"
    browser.open("index.html", "#src-glibc")
    assert "--html-dir" not in browser.one("#src-glibc").text
    browser.click(browser.one("#src-glibc .fault .left-out a"))
    browser.wait(lambda: "/packages-" in browser.driver.current_url)
    assert browser.texts("#src-glibc .likewise > summary") == ["39 more with the same fix"]
    browser.open("index.html")
    browser.one("#findings input").send_keys(last)
    browser.click(browser.one(".elsewhere .found a"))
    browser.wait(lambda: browser.texts(".path") == [last])


@pytest.mark.parametrize("known", [{"source": "zlib"}, {}], ids=["header", "file name"])
def test_source_package_with_an_unreadable_rpm_is_not_clean(browser, known):
    problem = Problem(input="zlib-devel-1-1.s390x.rpm", message="it is cut", package="zlib-devel", **known)
    browser.show(result([package("zlib", binary()), package("tar", binary())], problems=(problem,)))
    assert browser.texts(".source summary .badge") == ["!unread", "✓clean"]
    assert browser.texts(".verdict .problem") == ["zlib-devel-1-1.s390x.rpm: it is cut"]
    browser.click(browser.one(".verdict a"))
    browser.wait(lambda: browser.is_in_sight("#problems td code"))
    Select(browser.one("[name=standing]")).select_by_visible_text("unread")
    assert browser.texts(".source .problem") == ["zlib-devel-1-1.s390x.rpm: it is cut"]


def test_link_to_a_package_survives_a_search_and_a_reload(browser):
    browser.show(large_result(90))
    browser.one(".sources input").send_keys("pkg00071")
    browser.click(browser.one("#src-pkg00071 .permalink"))
    browser.wait(lambda: browser.is_in_sight("#src-pkg00071 .name b"))
    browser.driver.refresh()
    browser.wait(lambda: browser.is_in_sight("#src-pkg00071 td code"))


def test_filtered_list_says_so_in_print(browser):
    browser.show(full_result())
    Select(browser.one("[name=standing]")).select_by_visible_text("waived")
    assert browser.texts(".filtered") == []
    browser.emulate("setEmulatedMedia", media="print")
    assert browser.texts(".filtered")[0].startswith("This list is filtered by “waived”, and shows 1 of 5.")


def test_link_from_the_plan_shows_the_findings_that_a_filter_hid(browser):
    mild = finding("libmid", "/usr/bin/mid", "cfi-gap", severity="warning", fails=False)
    browser.show(result([package("libmid", binary())], [finding("libmid"), mild], recordings=(recording(),)))
    Select(browser.one("[name=standing]")).select_by_visible_text("warning")
    browser.click(browser.one("#plan a[href='#src-libmid']"))
    browser.wait(lambda: browser.texts(".path") == ["/usr/bin/tool", "/usr/bin/mid"])


def test_filtering_keeps_the_sort(browser):
    browser.show(full_result())
    browser.click(browser.one("[data-key=name] button"))
    browser.one(".sources input").send_keys("usr")
    assert browser.sources() == ["legacy", "libmid", "tool", "zip"]
    assert browser.one("[data-key=name]").get_attribute("aria-sort") == "ascending"


def test_findings_that_a_baseline_knows_are_not_red_failures(browser):
    def cell(*findings):
        checks = (Check(rule="backchain", arch="s390x", severity="error", passed=11, failed=2),)
        browser.show(
            result([package("tool", binary())], findings, checks=checks, gate=Gate(baseline="a.json"))
        )
        link = browser.one(".matrix a[data-rule]")
        return browser.texts(".matrix td:has(a)"), link.value_of_css_property("color")

    known = finding(fails=False, baseline="known")
    (words, colour), (new_words, red) = cell(known, known), cell(known, finding(baseline="new"))
    assert words == ["2 of 13 known from the baseline"] and colour != red
    assert new_words == ["✕1 of 13 fail1 known from the baseline"]


def test_print_leaves_rules_and_paths_room(browser, cli):
    path = "/usr/lib64/python3.14/lib-dynload/_sqlite3.cpython-314-s390x-linux-gnu.so"
    broken = result([package("tool", binary(path, "off"), version="2-1")], [finding(path=path)])
    cli(
        "diff",
        save(result([package("tool", binary(path))]), "a.json"),
        save(broken, "b.json"),
        "-o",
        "d.html",
    )
    browser.emulate("setEmulatedMedia", media="print")
    browser.resize(700)
    browser.open("d.html")
    script = """return [...document.querySelectorAll("td code")].map(
        (code) => [code.textContent.length, code.getBoundingClientRect().width])"""
    cells = browser.driver.execute_script(script)
    assert any(length > 70 for length, _ in cells)
    assert all(width >= 5 * min(length, 18) for length, width in cells if length < 20 or length > 70)
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") == 700


def test_without_a_recording_the_findings_follow_the_verdict(browser):
    browser.show(result([package("tool", binary(chain="off"))], [finding()]))
    assert browser.texts("h2")[0] == "Findings by source package" and browser.is_in_sight(".finding .path")
    assert browser.texts("nav a") == ["Summary", "Findings", "Rules", "Limits", "Method"]


def test_one_click_selects_the_lines_of_a_fix(browser):
    fix = "Add these to the spec:\n`%ifarch s390x`\n`%global a <b>`\n`%endif`"
    browser.show(result([package("tool", binary(chain="off"))], [finding(fix=fix)]))
    browser.click(browser.one(".paste"))
    selected = browser.driver.execute_script("return getSelection().toString()")
    assert selected.strip() == "%ifarch s390x\n%global a <b>\n%endif"
