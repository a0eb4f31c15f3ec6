import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

from support.results import binary, finding, full_result, large_result, package, recording, result
from unwind_audit.reports.charts import flames
from unwind_audit.reports.charts.bars import plan_chart
from unwind_audit.reports.formats import render
from unwind_audit.reports.html import budget
from unwind_audit.reports.html.report import render_site
from unwind_audit.reports.model.recording import Estimate, Flames, Frame, Stack
from unwind_audit.reports.model.result import Problem


def boxes(graph):
    """Title, x and width of each box."""
    return [(box.findtext("title"), box.get("x"), box.get("width")) for box in ElementTree.fromstring(graph)]


def many_stacks(count):
    frames = tuple(Frame(name=f"{'function' * 20}{number}", module="lib.so") for number in range(count))
    chains = [(number, *range(200)) for number in range(count)]
    return Flames(
        frames=frames, stacks=tuple(Stack(samples=1, kernel=c, reference=c, lost=(1,)) for c in chains)
    )


def test_html_sections_come_in_order():
    page = render(full_result(), "html")
    order = [
        "verdict",
        "problems",
        "outcomes",
        "flames",
        "plan",
        "findings",
        "rules",
        "reach",
        "unchecked",
        "method",
    ]
    assert re.findall(r'<(?:section|header) id="(\w+)"', page) == order
    assert "run-time cost" in page and "unwind-audit repo/" in page and "ab" * 32 in page


def test_html_loads_nothing_and_its_links_lead_somewhere():
    page = render(full_result(), "html")
    assert "default-src &#39;none&#39;" in page and "unsafe" not in page and " src=" not in page
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r' id="([^"]+)"', page))


def test_flame_graphs_share_a_scale_and_mark_lost_frames():
    kernel, reference = (graph.svg() for graph in flames.graphs(recording()).graphs)
    assert ("main in tool: 742 samples (79%)", "0%", "78.685%") in boxes(kernel)
    assert ("parse in libmid.so.1: 201 samples (21%)", "78.685%", "21.315%") in boxes(kernel)
    assert ("serve in tool: 943 samples (100%), lost in 531", "0%", "100%") in boxes(reference)
    assert "fill-lost" in reference and "fill-lost" not in kernel


def test_one_deep_sample_does_not_set_the_height_of_a_flame_graph():
    usual = recording().flames
    deep = Stack(samples=1, kernel=(0,) * 60, reference=(0,) * 60)
    [drawn, _] = flames.graphs(recording(flames=replace(usual, stacks=(*usual.stacks, deep)))).graphs
    assert drawn.is_pruned and drawn.height <= 2 * flames.graphs(recording()).graphs[0].height


def test_recording_without_dumps_has_one_flame_graph():
    plain = replace(recording().flames, stacks=(Stack(samples=5, kernel=(0, 1), reference=()),))
    page = render(result(recordings=(recording(flames=plain),)), "html")
    assert page.count("<figure") == 1 and "no reference to draw" in page


def test_long_plan_is_drawn_to_its_last_step():
    names = [f"p{number}" for number in range(30)]
    plan = tuple(
        Estimate(rebuild=tuple(names[: n + 1]), sound_low=500 + n, sound_high=600 + n) for n in range(30)
    )
    rows = [
        row.text for row in ElementTree.fromstring(plan_chart(recording(plan=plan)).drawing).iter("title")
    ]
    assert rows[0] == "as built: 41% (measured)"
    assert rows[-2] == "+ 21 packages: 50% to 66% (estimated)"


def test_single_file_is_capped_and_says_what_it_left_out():
    heavy = recording(flames=many_stacks(250))
    problems = tuple(Problem(input=f"{number}.rpm", message="é" * 200) for number in range(2000))
    big = replace(large_result(5000), recordings=(heavy,) * 4, problems=problems, complete=False)
    page = render(big, "html")
    assert 0.9 * budget.FILE < len(page.encode()) <= budget.FILE
    [rest] = re.findall(r": ([\d,]+) more source packages\. Of those, 0 fail", page)
    assert page.count('<details class="source"') + int(rest.replace(",", "")) == 5002  # With two culprits.
    assert re.search(r": [\d,]+ more rows", page) and "narrowest frames are left out" in page


def texlive(count):
    paths = [f"/usr/lib64/texlive/{number}.so" for number in range(count)]
    huge = package("texlive", *(binary(path, "off") for path in paths))
    return result([huge, package("zlib", binary())], [finding("texlive", path) for path in paths])


def test_nothing_is_left_out_while_the_file_has_room():
    page = render(texlive(700), "html")
    assert page.count('<div class="finding"') == 700 and "Left out" not in page


def test_one_huge_package_does_not_crowd_out_the_others(monkeypatch):
    monkeypatch.setattr(budget, "FILE", 600_000)
    page = render(texlive(1500), "html")
    assert len(page) < 600_000 and 'id="src-zlib"' in page
    assert "more findings. <code>--html-dir DIR</code> writes" in page


def test_every_culprit_of_the_plan_has_an_entry():
    page = render(result([package("libmid", binary())], recordings=(recording(),)), "html")
    plan = page[page.index('id="plan"') : page.index('id="findings"')]
    assert re.findall('href="#(src-.*?)"', plan) == ["src-libmid", "src-glibc"]
    assert "not among the audited packages" in page[page.index('id="src-glibc"') :]


def test_pages_hold_every_source_package_once():
    pages = dict(render_site(large_result(1500)))
    assert list(pages)[-1] == "index.html" and len(pages) > 3
    assert max(map(len, pages.values())) < 850_000
    ids = [name for page in list(pages.values())[:-1] for name in re.findall(r'id="src-(\w+)"', page)]
    assert ids == [f"pkg{number:05}" for number in range(1500)]
    assert set(re.findall(r'href="(packages-\d+\.html)', pages["index.html"])) == set(pages) - {"index.html"}


def test_csv_has_a_kind_of_row_for_each_part():
    rows = list(csv.DictReader(io.StringIO(render(full_result(), "csv"))))

    def of(record, *columns):
        return [tuple(row[column] for column in columns) for row in rows if row["record"] == record]

    assert of("problem", "path") == [("cut.rpm",)]
    assert of("finding", "package", "standing") == [
        ("libmid", "fails"),
        ("legacy", "waived"),
        ("zip", "warning"),
    ]
    assert of("binary", "package", "chain", "keeps")[:2] == [("tool", "on", "40"), ("libmid", "off", "0")]
    assert of("recording", "samples", "exact") == [("1000", "300")]
    assert of("estimate", "source", "sound_low") == [("libmid", "780"), ("glibc", "870")]
