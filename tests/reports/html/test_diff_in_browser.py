"""The first screen of the page that `diff` writes, in Chromium."""

from pathlib import Path

import pytest

from support.proposals import AFTER, BEFORE, compared, diff, side
from unwind_audit.reports.diff import html

pytestmark = pytest.mark.system


def show(browser, of):
    Path("diff.html").write_text(html.render(of))
    browser.open("diff.html")


def test_what_regressed_is_named_on_the_first_screen(browser):
    show(browser, compared(side(["libmid"], [AFTER]), side((), [BEFORE])))
    assert browser.texts("h1") == ["Regressions in libmid"]
    assert "/lib/libmid.so" in browser.texts(".regression")[0] and browser.is_in_sight(".regression")


def test_a_proposal_is_titled_by_its_change_and_its_flame_graphs_can_be_searched(browser):
    show(browser, diff())
    assert browser.texts("h1") == ["Build with -mbackchain on s390x"] and not browser.texts(".verdict")
    browser.one(".flames input").send_keys("parse")
    assert browser.one(".flames button[name=next]").is_enabled()
