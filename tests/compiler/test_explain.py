"""The report, as far as it can be checked without a browser."""

import html
import itertools
import random
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import tenfold
from support.explained import attention, marked_up, newton, softmax
from tenfold.explain.layout import Layout
from tenfold.explain.units import quantity
from tenfold.performance import machine
from tenfold.performance.counts import count


class Page(HTMLParser):
    """Each element's tag, attributes and text, and the id of the view that it is in."""

    def __init__(self, text):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        view = dict(attributes).get("id") or (self._open[-1]["view"] if self._open else None)
        self.elements.append({**dict(attributes), "tag": tag, "text": "", "view": view})
        self._open += [] if tag in ("meta", "input") else [self.elements[-1]]

    def handle_endtag(self, tag):
        assert self._open.pop()["tag"] == tag

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data

    def texts(self, view, tag):
        return [x["text"] for x in self.elements if (x["view"], x["tag"]) == (view, tag)]

    def linked(self, source, view):
        (line,) = (x["data-lines"] for x in self.elements if "data-number" in x and source in x["text"])
        rows = (x for x in self.elements if x["view"] == view and line in x.get("data-lines", "").split())
        return "\n".join(x["text"] for x in rows)


def study(f, *args):
    return tenfold.compile(f, device="cpu").lower(*args)._study(measure=True)


@pytest.fixture(scope="module")
def page():
    return Page(tenfold.compile(attention, device="cpu").lower(*[np.ones((48, 32), "f")] * 3).explain().html)


@pytest.mark.parametrize("view", ["traced", "optimized", "fused"])
def test_each_line_is_linked_to_its_ops(page, view):
    assert "ten.exp" in page.linked("np.exp(", view) and "ten.tanh" not in page.linked("np.exp(", view)
    assert "ten.tanh" in page.linked("np.tanh(", view)


@pytest.mark.parametrize("view", ["llvm", "assembly", "kernels", "fusion"])
def test_other_views_are_linked_by_kernel(page, view):
    assert re.search(r"kernel\d|step \d", page.linked("np.exp(", view))


def test_the_page_is_whole_and_needs_nothing_else(page):
    assert not any({"src", "href"} & x.keys() for x in page.elements)
    assert not re.search(
        r"url\(|@import|https?:", "".join(page.texts(None, "style") + page.texts(None, "script"))
    )
    assert page.texts("kernels", "circle") and any("% of " in x for x in page.texts("kernels", "td"))
    assert {"q", "exp", "library sort"} <= set(page.texts("fusion", "text"))
    assert page.texts(None, "h2") == ["explained.py"]


def test_source_and_names_stay_text(tmp_path):
    report = tenfold.compile(marked_up).lower({"<b>key</b>": np.ones(3)}).explain(measure=False)
    page = Page(report.html)
    tags = [x["tag"] for x in page.elements]
    assert "img" not in tags and "i" not in tags and tags.count("script") == 1
    assert "\"document.title = 'changed'\"> &amp; café" in page.texts(None, "aside")[0]
    assert "tree['<b>key</b>']" in page.texts("fusion", "text")
    assert (
        html.unescape(re.fullmatch(r'<iframe [^<>]*srcdoc="([^"<]*)"></iframe>', report._repr_html_())[1])
        == report.html
    )
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == report.html


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: x - x.mean(axis=0), "must finish first"),
        (lambda x: np.sort(np.exp(x)), "library routine"),
        (lambda x: np.cumsum(np.exp(x.sum(axis=1))), "in order|single element"),
        (newton, "boundary of a loop"),
    ],
)
def test_a_refused_fusion_has_its_reason(f, words):
    reasons = [refusal.reason for refusal in study(f, np.ones((300, 200))).refusals]
    assert any(re.search(words, reason) for reason in reasons), reasons


def test_one_kernel_has_all_its_ops_and_no_refusal():
    found = study(softmax, np.ones((300, 200)))
    (step,) = found.calls
    assert [x.title for x in step.members] == ["reduce maximum", "subtract", "exp", "reduce add", "divide"]
    assert (found.refusals, step.timing.launches) == ([], 1)


def test_a_loops_kernels_are_counted_on_the_real_data():
    def halve(x):
        while x.max() > 1:
            x /= 2

    x = np.full(50_000, 32.0)
    assert {step.timing.launches for step in study(halve, x).calls if step.context == "in a loop"} == {5}
    assert x.min() == 32


def test_a_program_that_raises_still_gets_a_page():
    report = tenfold.compile(lambda x, i: x[i], device="cpu").lower(np.ones(3), np.array([5])).explain()
    assert "There are no times, because the program raised IndexError" in report.html


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda: 1, ()),
        (lambda x: x, (np.ones(0),)),
        (np.exp, (2.0,)),
        (eval("lambda x, y: x.__iadd__(y)"), ((base := np.ones(9))[1:], base[:-1])),
        (lambda x: x + 1, (np.broadcast_to(np.ones(3, ">f4")[::-1], (2, 3)),)),
        (tenfold.grad(lambda x: newton(x).sum()), (tenfold.Spec(4, float),)),
    ],
)
def test_unusual_functions_are_measured(f, args):
    page = Page(tenfold.compile(f, device="cpu").lower(*args).explain().html)
    assert any("best of several runs" in x for x in page.texts("kernels", "p"))


def test_a_function_for_the_gpu_shows_its_triton(device):
    page = Page(
        tenfold.compile(softmax, device=device or "cpu").lower(np.ones((4, 8))).explain(measure=False).html
    )
    assert ("tl.store" if device else "store") in page.linked("np.exp(", "triton" if device else "llvm")


@pytest.mark.parametrize(
    ("f", "shapes", "operations", "read", "written"),
    [
        (lambda x, y: x * y + 1, [(100, 50), (50,)], 2 * 5000, 5050, 5000),
        (lambda x: x.sum(axis=1), [(100, 50)], 5000, 5000, 100),
        (lambda x: x[::2] * 3, [(1000,)], 500, 500, 500),
        (lambda x, y: x @ y + 1, [(64, 32), (32, 48)], (2 * 32 + 1) * 64 * 48, 32 * (64 + 48), 64 * 48),
    ],
)
def test_counts(f, shapes, operations, read, written):
    (kernel,) = tenfold.compile(f).lower(*(np.ones(shape) for shape in shapes)).kernels
    counts = count(kernel)
    assert (*counts[:3], counts.dtype) == (operations, 8 * read, 8 * written, np.float64)


def test_the_lower_limit_binds():
    (kernel,) = tenfold.compile(lambda x: x + 1).lower(np.ones(100)).kernels
    assert machine.Roof(operations=100, bytes=800).least_seconds(count(kernel)) == 2
    assert machine.Roof(operations=10, bytes=800).least_seconds(count(kernel)) == 10


def test_quantities():
    shown = [quantity(x, "B") for x in (0, 12, 999.7, 1234567, 2.5e-5)]
    assert shown == ["0 B", "12 B", "1 kB", "1.23 MB", "25 µB"]


@pytest.mark.parametrize("seed", range(5))
def test_boxes_never_overlap_and_edges_lead_down(seed):
    rng = random.Random(seed)
    sizes = {node: (rng.uniform(10, 90), rng.uniform(10, 90)) for node in range(30)}
    edges = [tuple(sorted(rng.sample(range(30), 2))) for _ in range(45)]
    layout = Layout(sizes, edges, (5, 5))
    for a, b in itertools.combinations(layout.boxes.values(), 2):
        assert a.x + a.width < b.x or b.x + b.width < a.x or a.y + a.height < b.y or b.y + b.height < a.y
    for (start, end), points in layout.routes.items():
        heights = [y for _, y in points]
        assert heights == sorted(heights)
        assert (heights[0], heights[-1]) == (sum(layout.boxes[start][1::2]), layout.boxes[end].y)


def test_symbolic_sizes_are_measured_as_they_were_traced():
    compiled = tenfold.compile(lambda x, w: np.tanh(x @ w).sum(0), dynamic=True, device="cpu")
    assert "f64[n, m]" in compiled.lower(np.ones((20, 8)), np.ones((8, 4))).explain().html
