"""The page, in Chromium. A second page frames it at each width and writes down what it finds."""

import html
import json
import re

import pytest

from benchmarks.report import generate
from doorsign.audit.page import as_html
from doorsign.audit.report import summarize
from doorsign.quoting import printable
from tests.audit.logs import HOSTILE, hostile, visit
from tests.support.browser import chromium

WIDTHS = 360, 1280
LOOK = """<script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const labels = all("figure text").map(e => e.getBoundingClientRect()).filter(box => box.width);
    const touch = (a, b) =>
      a != b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const root = page.documentElement;
    return {
      text: page.body.innerText,
      users: all("#user tbody th").map(e => e.textContent),
      active: all("script, img, a, iframe, object, form, [src], [onerror]").length,
      spills: root.scrollWidth > root.clientWidth
        || all("td, dd").some(e => e.scrollWidth > e.clientWidth),
      labels_clash: labels.some(a => a.left < 0 || labels.some(b => touch(a, b))),
      bars: all("figure g").map(g => [...g.querySelectorAll("rect")]
        .reduce((sum, e) => sum + e.getBoundingClientRect().height, 0)),
    };
  }));
</script><pre></pre>"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """For each log, its report and what Chromium shows at each width."""
    folder = tmp_path_factory.mktemp("pages")
    generate(folder / "busy", 20_000)
    (folder / "empty").touch()
    (folder / "hostile").write_bytes(hostile() + b"torn")
    (folder / "years").write_bytes(visit(1) + visit(2, 3 * 365 * 86400))
    reports = {log.name: summarize([log]) for log in list(folder.iterdir())}
    frames = ""
    for name, report in reports.items():
        (folder / f"{name}.html").write_text(as_html(report), "utf-8")
        frames += "".join(f"<iframe src={name}.html width={width}></iframe>" for width in WIDTHS)
    (folder / "look.html").write_text(LOOK + frames)
    dom = chromium(folder / "look.html", "--dump-dom")
    views = iter(json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.S)[1])))
    return {name: (report, [next(views) for _ in WIDTHS]) for name, report in reports.items()}


@pytest.mark.parametrize("name", ["busy", "empty", "hostile", "years"])
def test_it_fits_and_is_inert(pages, name):
    report, views = pages[name]
    for view in views:
        assert (view["spills"], view["labels_clash"], view["active"]) == (False, False, 0)
    assert "default-src 'none'" in as_html(report)
    assert not re.search(r"https?:|url\(|@import", as_html(report))


def test_it_shows_the_counts(pages):
    report, [view, _] = pages["busy"]
    assert f"{report.total.ignored:,} of {report.total.sessions:,} sessions ignored" in view["text"]
    users = [row.name for row in report.by["user"]]
    assert view["users"] == [*users[:10], f"{len(users) - 10:,} more users"]
    assert report.halts[0].halt in view["text"]
    sessions = [day.sessions for day in report.by["day"]]
    scale = max(view["bars"]) / max(sessions)
    assert view["bars"] == pytest.approx([number * scale for number in sessions], abs=0.5)


def test_a_long_span_is_charted_in_weeks_with_its_quiet_ones(pages):
    _, [view, _] = pages["years"]
    assert "Sessions every 14 days" in view["text"]
    assert [bool(height) for height in view["bars"]] == [True, *[False] * 77, True]


def test_names_stay_text(pages):
    _, [view, _] = pages["hostile"]
    assert set(view["users"]) == {printable(name, 64) for name in HOSTILE}
    assert "Skipped 1 line" in view["text"]


def test_an_empty_log_says_so(pages):
    assert "No sessions were recorded" in pages["empty"][1][0]["text"]
