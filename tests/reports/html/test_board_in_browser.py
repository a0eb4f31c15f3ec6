"""Reads the board of a mass rebuild in headless Chromium."""

from collections import Counter
from pathlib import Path

import pytest

from support.results import binary, finding, package, projection, result, save
from unwind_audit.reports.model.result import Run
from unwind_audit.reports.model.track import STATES, Snapshot, Track, TrackedSource
from unwind_audit.reports.track import html

pytestmark = pytest.mark.system


def show(browser, *sources, dates=1):
    counts = dict.fromkeys(STATES, 0) | Counter(source.state for source in sources)
    history = tuple(
        Snapshot(date=f"2026-01-{day + 1:02}", input="a.json", counts=counts) for day in range(dates)
    )
    track = Track(
        complete=True, needs_work=counts["needs-work"] > 0, run=Run(), sources=sources, history=history
    )
    Path("board.html").write_text(html.render(track))
    browser.open("board.html")


def source(name, state, **fields):
    return TrackedSource(name=name, arch="s390x", state=state, **fields)


def test_board_of_saved_results_shows_progress_and_who_needs_a_person(browser, cli):
    def saved(date, version, **chains):
        packages = [package(name, binary(chain=chain), version=version) for name, chain in chains.items()]
        findings = [finding(name) for name, chain in chains.items() if chain == "off"]
        return save(
            result(packages, findings, run=Run(date=date), projections=(projection(),)), f"{date}.json"
        )

    start = saved("2026-01-05", "1-1", zlib="off", tar="off", gzip="off", xz="off")
    done = cli("track", start, saved("2026-01-12", "1-2", zlib="on", tar="off"), "-o", "board.html")
    browser.open("board.html")
    assert done.status == 1 and browser.texts(".verdict strong") == ["✕Needs work"]
    assert browser.texts(".tile:first-child .columns text") == ["0%", "2026-01-05", "25%", "2026-01-12"]
    whole, part = (browser.one(f".column:last-child .fill-{each}").rect for each in ("plain", "done"))
    assert part["height"] == pytest.approx(whole["height"] / 4, abs=1)
    assert browser.texts("#needs-work .name b") == ["tar"] and "Makefile" in browser.texts(".fault dd")[0]
    assert browser.texts("#order td:nth-child(2)") == ["gzip", "xz"]
    assert browser.texts("#workloads th")[-2:] == ["2026-01-05", "2026-01-12"]


def test_search_finds_the_state_of_one_package_among_thousands(browser):
    waiting = (source(f"pkg{number:05}", "waiting") for number in range(5000))
    blocked = source("perf", "blocked", waits_for=("elfutils",), archives=("/usr/lib64/libelf.a",))
    show(browser, *waiting, blocked)
    assert browser.texts(".verdict strong") == ["Under way"] and len(browser.texts(".names li")) == 1
    assert browser.texts("#blocked td")[2:] == ["elfutils", "/usr/lib64/libelf.a"]
    browser.one(".row-filter").send_keys("04999")
    assert browser.texts(".names li") == ["pkg04999"] and browser.texts(".group h3")[0].startswith("waiting")


def test_many_dates_and_hostile_names_fit_a_phone(browser):
    name = "</script><b>" + "long" * 40
    browser.resize(360)
    show(browser, source(name, "needs-work", findings=(finding(name, name),), files=1), dates=30)
    assert browser.texts("#needs-work .name b") == [name]
    assert browser.texts(".columns .faint") == ["2026-01-06", "2026-01-14", "2026-01-22", "2026-01-30"]
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") == 360
