"""Clicks through the report in headless Chromium."""

import base64
from dataclasses import replace
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from support import needs
from support.results import binary, finding, full_result, large_result, package, renamed, result, save
from unwind_audit.reports.formats import render
from unwind_audit.reports.model.result import Check

pytestmark = pytest.mark.system

ARGUMENTS = (
    "--headless=new",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
)


@pytest.fixture(scope="module")
def driver():
    options = webdriver.ChromeOptions()
    options.binary_location = needs.tool("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for argument in ARGUMENTS:
        options.add_argument(argument)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost,127.0.0.1")  # Where chromedriver listens.
        with webdriver.Chrome(options, webdriver.ChromeService(needs.tool("chromedriver"))) as chromium:
            yield chromium


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def show(self, result, fragment=""):
        Path("report.html").write_text(render(result, "html"))
        self.open("report.html", fragment)

    def open(self, path, fragment=""):
        self.driver.get(Path(path).absolute().as_uri() + fragment)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the elements that a reader can see."""
        visible = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        script = f"return {visible}.map(e => e.textContent)"
        return self.driver.execute_script(script, selector)

    def sources(self):
        return self.texts(".source .name b")

    def box(self, graph, title):
        titled = f"*[*[local-name()='title' and starts-with(., '{title}')]]"
        xpath = f"(//figure)[{graph}]//{titled}/*[local-name()='rect']"
        return self.driver.find_element(By.XPATH, xpath)

    def click(self, element):
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        webdriver.ActionChains(self.driver, duration=0).click(element).perform()

    def emulate(self, command, **parameters):
        self.driver.execute_cdp_cmd(f"Emulation.{command}", parameters)


@pytest.fixture
def browser(driver):
    browser = Browser(driver)
    yield browser
    browser.emulate("setScriptExecutionDisabled", value=False)
    browser.emulate("setEmulatedMedia", media="", features=[])
    browser.emulate("clearDeviceMetricsOverride")
    assert driver.get_log("browser") == []  # No script error, and nothing that the CSP refused.


def test_sources_sort(browser):
    browser.show(full_result())
    assert browser.sources() == ["libmid", "zip", "legacy", "tool"]
    browser.click(browser.one("[data-key=name] button"))
    assert browser.sources() == ["legacy", "libmid", "tool", "zip"]
    browser.click(browser.one("[data-key=name] button"))
    assert browser.sources() == ["zip", "tool", "libmid", "legacy"]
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
    assert (browser.sources(), browser.one(".sources output").text) == ([], "0 of 4 shown")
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
    WebDriverWait(browser.driver, 20, 0.05).until(
        lambda _: "/usr/lib64/libmid.so.1" in browser.texts(".path")
    )
    browser.click(browser.one("#src-libmid h4 a"))
    WebDriverWait(browser.driver, 20, 0.05).until(lambda _: "Use -mbackchain." in browser.texts(".rule p"))


def test_flame_graphs_zoom_together_at_one_scale(browser):
    browser.show(full_result())
    whole = browser.box(2, "all samples").rect["width"]
    browser.click(browser.box(2, "parse"))  # 531 samples, of which the kernel has 330 in one place.
    assert browser.box(2, "parse").rect["width"] == pytest.approx(whole, abs=1)
    assert browser.box(1, "hash").rect["width"] == pytest.approx(browser.box(2, "hash").rect["width"], abs=1)
    assert browser.texts("figcaption span")[0] == "330 in parse in libmid.so.1, 531 samples across"
    browser.click(browser.one(".flames button"))
    assert browser.box(2, "parse").rect["width"] == pytest.approx(whole * 531 / 943, abs=1)


def test_flame_graphs_zoom_by_keyboard_and_search(browser):
    browser.show(full_result())
    browser.one(".flames input").send_keys("serve")
    assert "412 in what the kernel saw, 943 in" in browser.one(".flames output").get_property("value")
    webdriver.ActionChains(browser.driver).send_keys(Keys.TAB, Keys.TAB, Keys.ENTER).perform()
    assert browser.texts("figcaption span")[0].startswith("742 in main")
    webdriver.ActionChains(browser.driver).send_keys(Keys.ESCAPE).perform()
    assert browser.texts("figcaption span") == ["943 samples across"] * 2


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
    browser.emulate("setDeviceMetricsOverride", width=360, height=740, deviceScaleFactor=1, mobile=True)
    browser.show(renamed(full_result(), "long" * 40))
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") == 360


def test_print_shows_what_is_folded_and_no_controls(browser):
    browser.show(full_result())
    browser.emulate("setEmulatedMedia", media="print")
    assert "/usr/bin/zip" in browser.texts(".path") and browser.texts(".controls, nav") == []
    assert base64.b64decode(browser.driver.print_page()).startswith(b"%PDF")


def test_index_finds_and_forwards_to_any_package(browser, cli):
    odd = package("libstdc++-devel", binary(), source="gcc c++")
    large = large_result(900)
    cli("report", save(replace(large, packages=(*large.packages, odd)), "in.json"), "--html-dir", "site")
    browser.open("site/index.html")
    browser.one(".directory input").send_keys("libstdc")
    browser.click(browser.one(".directory a"))
    WebDriverWait(browser.driver, 20, 0.05).until(lambda _: browser.texts("[open] .name b") == ["gcc c++"])
    browser.open("site/index.html", "#src-pkg00899")
    WebDriverWait(browser.driver, 20, 0.05).until(lambda _: browser.texts("[open] .name b") == ["pkg00899"])
    assert "/packages-" in browser.driver.current_url


def test_diff_page_searches(browser, cli):
    old, new = (
        result([package("a", binary()), package("b", binary(chain=chain))]) for chain in ("on", "off")
    )
    cli("diff", save(old, "old.json"), save(new, "new.json"), "-o", "diff.html")
    browser.open("diff.html")
    browser.one(".row-filter").send_keys("regressed")
    assert browser.texts("#packages td:first-child") == ["b"]
