"""Zooms and searches the flame graphs in headless Chromium."""

from dataclasses import replace
from pathlib import Path

import pytest
from selenium.webdriver.common.keys import Keys

from support.results import recording, result, save
from support.samples import exported
from unwind_audit.reports.html import flame_graph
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
    assert browser.texts("figcaption span") == [
        "the same 531 samples; parse is in 531",
        "531 of 943 samples, through parse",
    ]
    assert browser.box(2, "parse").rect["width"] == pytest.approx(whole, abs=1)
    assert browser.box(1, "main").rect["width"] == pytest.approx(whole * 330 / 531, abs=1)
    browser.click(browser.one(".flames [name=reset]"))
    assert browser.box(2, "parse").rect["width"] == pytest.approx(whole * 531 / 943, abs=1)


def test_zoom_tells_how_often_the_kernel_lost_a_frame(browser):
    show(browser)
    browser.click(browser.box(2, "serve"))
    assert browser.texts("figcaption span")[0] == "the same 943 samples; serve is in 412"


def test_keyboard_steps_to_a_narrow_match_reads_it_and_zooms(browser):
    show(browser, **with_a_rare_function())
    browser.one(".flames input").send_keys("rare", Keys.ENTER)
    assert browser.texts(".flames output") == [
        "Matching samples: 2 (0.2%) in what the kernel saw, 2 (0.2%) in what was on the stack"
    ]
    assert browser.texts(".readout")[0].startswith("Match 1 of 2. rare in tool: 2 samples")
    browser.press(Keys.TAB)
    assert browser.texts(".readout")[0].startswith("Match 2 of 2.")
    browser.press("n", Keys.ENTER)
    assert browser.texts("figcaption span")[0] == "2 of 945 samples, through rare"
    assert "rare" in browser.texts(".box text")
    browser.press(Keys.ESCAPE)
    assert browser.texts("figcaption span") == ["945 samples"] * 2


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


def test_zoom_does_not_show_as_lost_a_frame_that_the_kernel_saw(browser):
    show(browser)
    assert browser.texts(".box:has(.fill-lost) > text") == ["main", "serve"]
    browser.click(browser.box(1, "main"))
    assert browser.texts(".box:has(.fill-lost) > text") == ["serve"]
    assert browser.title(2, "serve") == "serve in tool: 742 samples (79% of all), lost in 330"
    lost, serve = browser.one(".box .fill-lost").rect, browser.box(2, "serve").rect
    assert lost["width"] == pytest.approx(serve["width"] * 330 / 742, abs=1)
    browser.click(browser.box(1, "serve"))
    assert browser.texts(".box .fill-lost") == []


def with_a_deep_rare_stack():
    usual = recording().flames
    deep = tuple(Frame(name=f"level{number}", module="tool") for number in range(150))
    chain = (0, *range(4, 154))
    stacks = (*(replace(stack, samples=10 * stack.samples) for stack in usual.stacks),)
    return {
        "frames": usual.frames + deep,
        "stacks": (*stacks, Stack(samples=1, kernel=chain, reference=chain)),
    }


def test_search_finds_a_function_that_is_not_drawn_and_keeps_its_button_in_sight(browser):
    show(browser, **with_a_deep_rare_stack())
    browser.one(".flames input").send_keys("level149")
    assert "level149" not in browser.texts(".box text")
    for _ in range(2):
        browser.click(browser.one(".flames [name=next]"))
        assert browser.texts(".current text") == ["level149"]
        assert browser.is_in_sight(".current rect") and browser.is_in_sight(".flames [name=next]")


def test_search_reads_names_and_not_the_words_around_them(browser):
    show(browser)
    browser.one(".flames input").send_keys("in")
    assert browser.texts(".match text") == ["main", "main"]
    browser.one(".flames input").send_keys(Keys.BACKSPACE * 2, "libleaf")
    assert browser.texts(".match text") == ["hash", "hash"]


@pytest.mark.parametrize("form", ["html", "svg"])
def test_exported_graph_zooms_and_searches(browser, form):
    samples = 30 * [exported("main", "serve")] + 10 * [exported("[stack cut]", "parse", "hash")]
    Path(f"flame.{form}").write_text(flame_graph.render(samples, "perf.data", form))
    browser.open(f"flame.{form}")
    assert browser.texts(".box:has(.fill-cut) > text") == ["[stack cut]"]
    browser.click(browser.one("input"))
    browser.press("hash")
    assert browser.texts("output") == ["Matching samples: 10 (25%)"]
    browser.click(browser.one(".match rect"))
    assert browser.texts(".box text") == ["all samples", "tool", "[stack cut]", "parse", "hash"]
    browser.click(browser.one("[name=reset]"))
    assert "serve" in browser.texts(".box text")


def test_zoom_in_a_diff_shows_the_same_function_on_the_other_side(browser, cli):
    whole = tuple(replace(stack, kernel=stack.reference, lost=()) for stack in recording().flames.stacks)
    rebuilt = recording(flames=replace(recording().flames, stacks=whole))
    old, new = (result(recordings=(each,)) for each in (recording(), rebuilt))
    cli("diff", save(old, "old.json"), save(new, "new.json"), "-o", "diff.html")
    browser.open("diff.html")
    browser.click(browser.box(2, "serve"))
    assert browser.texts("figcaption span") == [f"{n} of 943 samples, through serve" for n in (412, 943)]
