"""Clicks through the report in headless Chromium."""

import base64
from dataclasses import replace

import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from support.results import (
    binary,
    finding,
    full_result,
    large_result,
    package,
    recording,
    renamed,
    result,
    save,
)
from unwind_audit.reports.model.recording import Estimate
from unwind_audit.reports.model.result import Check

pytestmark = pytest.mark.system


def test_sources_sort(browser):
    browser.show(full_result())
    assert browser.sources() == ["libmid", "zip", "legacy", "glibc", "tool"]
    browser.click(browser.one("[data-key=name] button"))
    assert browser.sources() == ["glibc", "legacy", "libmid", "tool", "zip"]
    browser.click(browser.one("[data-key=name] button"))
    assert browser.sources() == ["zip", "tool", "libmid", "legacy", "glibc"]
    browser.click(browser.one("[data-key=blamed] button"))
    assert browser.sources()[0] == "libmid"


def test_tables_sort_numbers_as_numbers(browser):
    sizes = {"/a": 9_000, "/b": 5_000_000, "/c": 20_000}
    browser.show(
        result([package("tool", *(binary(path, code_size=n) for path, n in sizes.items()))]), "#src-tool"
    )
    browser.click(browser.one(".source th:last-child button"))
    assert browser.texts(".source td:first-child") == ["/b", "/c", "/a"]


def test_sources_filter_and_search(browser):
    browser.show(full_result())
    Select(browser.one("[name=standing]")).select_by_visible_text("waived")
    assert browser.sources() == ["legacy"]
    Select(browser.one("[name=arch]")).select_by_visible_text("x86_64")
    assert (browser.sources(), browser.one(".sources output").text) == ([], "0 of 5 shown")
    browser.click(browser.one(".matrix a[data-rule=backchain]"))
    assert browser.sources() == ["libmid", "legacy"]
    browser.one(".sources input").send_keys("LIBMID.so hash")
    assert browser.sources() == ["libmid"]


def test_table_of_rules_filters_by_the_architecture_of_the_code(browser):
    packages = [package(name, replace(binary(), arch="arm"), arch="armv7hl") for name in ("bad", "good")]
    checks = (Check(rule="backchain", arch="arm", severity="error", passed=1, failed=1),)
    browser.show(result(packages, [finding("bad", arch="armv7hl")], checks=checks))
    browser.click(browser.one(".matrix a[data-rule]"))
    assert (browser.sources(), browser.one("[name=arch]").get_property("value")) == (["bad"], "arm")


def test_link_opens_its_package_even_if_filtered_out(browser):
    browser.show(full_result(), "#src-zip")
    assert "/usr/bin/zip" in browser.texts(".path")
    browser.one(".sources input").send_keys("legacy")
    browser.click(browser.one("#outcomes a[href='#src-libmid']"))
    browser.wait(lambda: "/usr/lib64/libmid.so.1" in browser.texts(".path"))
    browser.click(browser.one("#src-libmid h4 a"))
    browser.wait(lambda: "Use -mbackchain." in browser.texts(".rule p"))


def two_architectures():
    packages = [package("tool", binary(chain="off"), arch=arch) for arch in ("s390x", "x86_64")]
    findings = [
        finding(),
        finding(path="/usr/bin/other", functions=("needle",)),
        finding(path="/usr/bin/tool64", rule="cfi-gap", severity="warning", fails=False, arch="x86_64"),
    ]
    return result([*packages, package("clean", binary("/usr/bin/haystack"))], findings)


def test_filters_reach_the_badge_the_count_and_the_findings(browser):
    browser.show(two_architectures())
    Select(browser.one("[name=arch]")).select_by_visible_text("x86_64")
    assert browser.texts("#src-tool > summary :is(.faint, .badge, .num)")[:3] == ["cfi-gap", "!warning", "1"]
    assert browser.texts(".path") == ["/usr/bin/tool64"]
    Select(browser.one("[name=arch]")).select_by_index(0)
    assert browser.texts("#src-tool > summary :is(.badge, .num)")[:2] == ["✕fails", "3"]


def test_back_applies_the_values_that_the_controls_show(browser):
    browser.show(full_result())
    browser.one(".flames input").send_keys("serve")
    browser.one(".sources input").send_keys("usr")
    Select(browser.one("[name=standing]")).select_by_visible_text("waived")
    browser.driver.get("about:blank")
    browser.driver.back()
    browser.wait(lambda: browser.sources() == ["legacy"])
    assert browser.one(".sources input").get_property("value") == "usr" and browser.texts(".box.match")


def test_search_unfolds_what_it_finds(browser):
    browser.show(two_architectures())
    browser.one(".sources input").send_keys("needle")
    assert browser.texts(".path") == ["/usr/bin/other"]
    browser.one(".sources input").send_keys(Keys.BACKSPACE * 6, "haystack")
    assert browser.texts(".source td code") == ["/usr/bin/haystack"]


def test_search_puts_the_very_name_first(browser):
    packages = [package(name, binary()) for name in ("systemd", "libtar", "tar", "tarantool")]
    browser.show(result(packages, [finding("systemd", functions=("start_unit",))]))
    browser.one(".sources input").send_keys("tar")
    assert browser.sources() == ["tar", "tarantool", "libtar", "systemd"]
    browser.one(".sources input").send_keys(Keys.BACKSPACE * 3)
    assert browser.sources()[0] == "systemd"


def test_no_match_and_an_unknown_link_say_so(browser):
    browser.show(full_result(), "#src-nonesuch")
    assert "no source package “nonesuch”" in browser.texts(".no-match")[0]
    browser.one(".sources input").send_keys("nonesuch")
    assert browser.texts(".no-match")[0].startswith("No package matches")


@pytest.mark.parametrize("scripted", [True, False])
def test_package_reached_by_a_link_can_be_folded(browser, scripted):
    browser.emulate("setScriptExecutionDisabled", value=not scripted)
    browser.show(full_result(), "#src-zip")
    assert "/usr/bin/zip" in browser.texts(".path")
    browser.click(browser.one("#src-zip summary"))
    assert "/usr/bin/zip" not in browser.texts(".path")


@pytest.mark.parametrize("width", [390, 1280])
def test_labels_stay_on_one_line(browser, width):
    browser.resize(width)
    browser.show(full_result(), "#src-libmid")
    script = """return [...document.querySelectorAll("#src-libmid dt")].map((label) => {
        const range = document.createRange();
        range.selectNodeContents(label);
        return range.getClientRects().length;
    })"""
    assert browser.driver.execute_script(script) == [1, 1]


def test_phone_cuts_off_no_label_result_or_caption(browser):
    plan = tuple(
        Estimate(rebuild=("w" + "x" * 40, "python3.14")[:n], sound_low=998, sound_high=998) for n in (1, 2)
    )
    browser.resize(390)
    browser.show(result([package("tool", binary())], recordings=(recording(plan=plan),)))
    browser.one(".flames input").send_keys("parse", Keys.ENTER)
    browser.press(Keys.ENTER)
    script = """
        const edges = (element) => element.getBoundingClientRect();
        const texts = [...document.querySelectorAll(".flames output, .readout, figcaption span")];
        const isCut = (text) => text.scrollWidth > text.clientWidth || edges(text).right > 390;
        const chart = edges(document.querySelector(".ranges"));
        const rows = [...document.querySelectorAll(".ranges > svg")];
        function collides(row) {
            const [label, figure] = [...row.querySelectorAll("text")].map(edges);
            return label.left < chart.left - 1 || label.right > figure.left || figure.right > chart.right;
        }
        return [texts.filter(isCut).length, rows.filter(collides).length, rows.length];"""
    assert browser.driver.execute_script(script) == [0, 0, 4]


def test_report_reads_without_javascript(browser):
    browser.emulate("setScriptExecutionDisabled", value=True)
    browser.show(full_result())
    assert browser.texts(".controls") == [] and "main" in browser.texts(".box text")
    browser.click(browser.one("#src-zip summary"))
    assert "/usr/bin/zip" in browser.texts(".path")


def test_dark_mode_changes_the_page_and_the_charts(browser):
    def colours(scheme):
        browser.emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        return {
            browser.one("body").value_of_css_property("color"),
            browser.one("text").value_of_css_property("fill"),
        }

    browser.show(full_result())
    assert not colours("dark") & colours("light")


def test_phone_needs_no_sideways_scrolling(browser):
    browser.resize(360)
    browser.show(renamed(full_result(), "long" * 40))
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") == 360


def test_print_shows_what_is_folded_and_no_controls(browser):
    browser.show(full_result())
    browser.emulate("setEmulatedMedia", media="print")
    assert "/usr/bin/zip" in browser.texts(".path") and browser.texts("input, select, nav") == []
    assert base64.b64decode(browser.driver.print_page()).startswith(b"%PDF")


def test_index_finds_and_forwards_to_any_package(browser, cli):
    odd = package("libstdc++-devel", binary(), source="zz c++")
    large = large_result(400)
    cli("report", save(replace(large, packages=(*large.packages, odd)), "in.json"), "--html-dir", "site")
    browser.open("site/index.html")
    assert len(browser.texts("#findings input")) == 1 and browser.texts(".elsewhere a") == []
    browser.one("#findings input").send_keys("pkg0039")
    assert len(browser.sources() + browser.texts(".elsewhere a")) == 10
    browser.one("#findings input").send_keys(Keys.BACKSPACE * 7, "libstdc")
    browser.click(browser.one(".elsewhere .found a"))
    browser.wait(lambda: browser.texts("[open] .name b") == ["zz c++"])
    browser.open("site/index.html", "#src-pkg00398")
    browser.wait(lambda: browser.texts("[open] .name b") == ["pkg00398"])
    assert "/packages-" in browser.driver.current_url


def test_diff_page_searches(browser, cli):
    old, new = (
        result([package("a", binary()), package("b", binary(chain=chain))]) for chain in ("on", "off")
    )
    cli("diff", save(old, "old.json"), save(new, "new.json"), "-o", "diff.html")
    browser.open("diff.html")
    browser.one(".row-filter").send_keys("regressed")
    assert browser.texts("#packages td:first-child") == ["b"]
    browser.one(".row-filter").send_keys("x")
    assert browser.texts("#packages output") == ["No match"]
