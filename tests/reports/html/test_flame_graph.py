"""The flame graph of `stacks`, as a viewer that runs no script reads it."""

from xml.etree import ElementTree

import pytest

from support.samples import exported
from unwind_audit.reports.html.flame_graph import render

SVG = "{http://www.w3.org/2000/svg}"


def titles(samples, title="perf.data"):
    root = ElementTree.fromstring(render(samples, title, "svg").encode())
    return [each.text for each in root.iter(f"{SVG}title")][1:]


def test_samples_count_by_their_periods():
    samples = [exported("main", "short", period=1)] * 3 + [exported("main", "long", period=9)]
    assert titles(samples)[3:] == ["long in tool: 3 samples (75%)", "short in tool: 1 sample (25%)"]
    assert "weighted by its period" in render(samples, "perf.data", "html")


@pytest.mark.parametrize("form", ["html", "svg"])
def test_cut_stacks_are_counted(form):
    samples = [exported("main")] * 3 + [exported("[stack cut]", "parse")]
    assert "In 1 of 4 samples (25%), the outer callers are unknown" in render(samples, "perf.data", form)
    assert "outer callers are unknown" not in render(samples[:3], "perf.data", form)


def test_inlined_call_is_marked():
    assert titles([exported("main", "step", inlined=["step"])])[-1].startswith("step (inlined) in tool")


@pytest.mark.parametrize("name", ["</script><a b=\"'&", "]]>\x00\ud800\n"])
def test_names_stay_text(name):
    assert len(titles([exported(name, path=name)], name)) == 3
    assert render([exported(name, path=name)], name, "html").encode().count(b"</script>") == 1


@pytest.mark.parametrize("form", ["html", "svg"])
def test_empty_and_very_deep_recordings_are_drawn(form):
    assert "The recording has no samples" in render([], "perf.data", form)
    assert "f2999" in render([exported(*(f"f{number}" for number in range(3000)))], "perf.data", form)
