"""Zooms and searches the flame graphs in headless Chromium."""

from dataclasses import replace

import pytest
from selenium.webdriver.common.keys import Keys

from support.results import recording, result
from unwind_audit.reports.model.recording import Frame, Stack

pytestmark = pytest.mark.system


def show(browser, **flames):
    browser.show(result(recordings=(recording(flames=replace(recording().flames, **flames)),)))


def with_a_rare_function():
    usual = recording().flames
    rare = Stack(samples=2, kernel=(4,), reference=(0, 1, 4), lost=(0, 1))
    return {"frames": (*usual.frames, Frame(name="rare", module="tool")), "stacks": (*usual.stacks, rare)}


def test_zoom_shows_the_same_samples_in_both_graphs(browser):
    show(browser)
    whole = browser.box(2, "all samples").rect["width"]
    browser.click(browser.box(2, "parse"))  # The kernel has it in two places: 330 samples, and 201.
    assert browser.texts("figcaption span") == ["531 of 531 samples in parse in libmid.so.1"] * 2
    assert browser.box(2, "parse").rect["width"] == pytest.approx(whole, abs=1)
    assert browser.box(1, "main").rect["width"] == pytest.approx(whole * 330 / 531, abs=1)
    browser.click(browser.one(".flames [name=reset]"))
    assert browser.box(2, "parse").rect["width"] == pytest.approx(whole * 531 / 943, abs=1)


def test_zoom_tells_how_often_the_kernel_lost_a_frame(browser):
    show(browser)
    browser.click(browser.box(2, "serve"))
    assert browser.texts("figcaption span")[0] == "412 of 943 samples in serve in tool"


def test_keyboard_steps_to_a_narrow_match_reads_it_and_zooms(browser):
    show(browser, **with_a_rare_function())
    browser.one(".flames input").send_keys("rare", Keys.ENTER)
    assert browser.texts(".flames output") == [
        "Matching samples: 2 in what the kernel saw, 2 in what was on the stack"
    ]
    assert browser.texts(".readout")[0].startswith("Match 1 of 2. rare in tool: 2 samples")
    browser.press(Keys.TAB)
    assert browser.texts(".readout")[0].startswith("Match 2 of 2.")
    browser.press("n", Keys.ENTER)
    assert browser.texts("figcaption span") == ["2 of 2 samples in rare in tool"] * 2
    assert "rare" in browser.texts(".box text")
    browser.press(Keys.ESCAPE)
    assert browser.texts("figcaption span") == ["945 samples across"] * 2


def test_arrows_reach_every_frame(browser):
    show(browser, **with_a_rare_function())
    browser.one(".flames input").send_keys(Keys.TAB)
    names = []
    for key in (
        Keys.UP,
        Keys.RIGHT,
        Keys.RIGHT,
        Keys.LEFT + Keys.LEFT + Keys.UP,
        Keys.RIGHT,
        Keys.UP,
        Keys.DOWN,
    ):
        browser.press(key)
        names.append(browser.texts(".readout")[0].split()[0])
    assert names == ["main", "parse", "rare", "serve", "parse", "hash", "parse"]


def test_search_without_a_match_says_so(browser):
    show(browser)
    browser.one(".flames input").send_keys("nonesuch")
    assert browser.texts(".flames output") == ["No frame matches."]
