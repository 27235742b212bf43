"""`named`, `scope`, `intermediates`, `assert_shape` and `graph`."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import tenfold
from tenfold import debug
from tenfold.debug import intermediates, named, scope

X = np.array([1.0, 2, 3])


@scope("layer")
def layer(x):
    x = named(2 * x, "doubled")
    x += 1
    return x


def model(x):
    with scope("encoder"):
        x = layer(x)
        named({"low": x.min(), "count": 3}, "stats")
    return named(x.sum(), "loss")


def test_named_values_come_out_by_path(device):
    result, found = tenfold.compile(intermediates(model), device=device)(X)
    assert result == model(X) == tenfold.compile(model)(X) == 15
    np.testing.assert_equal(
        found,
        {"encoder/layer/doubled": 2 * X, "encoder/stats['count']": 3, "encoder/stats['low']": 3, "loss": 15},
    )


def test_names_cost_nothing():
    assert "label" not in tenfold.compile(model).lower(X).ir("optimized")


def test_under_and_around_transforms():
    slope, found = intermediates(tenfold.grad(model))(X)
    assert (slope.tolist(), found["loss"]) == ([2, 2, 2], 15)
    slope, found = tenfold.grad(intermediates(model), has_aux=True)(X)
    assert (slope.tolist(), found["loss"]) == ([2, 2, 2], 15)
    rows = np.stack([X, -X])
    for f in (intermediates(tenfold.vmap(model)), tenfold.vmap(intermediates(model))):
        np.testing.assert_array_equal(f(rows)[1]["encoder/layer/doubled"], 2 * rows)


@pytest.mark.parametrize("steps", [2, 12, None])
def test_a_loop_stacks_its_values_in_order(steps):
    def f(x):
        named(x, "x")
        for _ in range(steps or 100):
            x = named(x + 1, "x")
            x = named(x + 1, "x")
        return x

    np.testing.assert_array_equal(intermediates(f)(X)[1]["x"], X + np.arange(2 * (steps or 100) + 1)[:, None])


def test_a_reversed_scan_gives_its_values_as_they_came():
    def f(x):
        return tenfold.scan(lambda total, item: (named(total + item, "total"), None), 0.0, x, reverse=True)

    assert intermediates(f)(X)[1]["total"].tolist() == [3, 5, 6]


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda x: named(x, "a") if x[0] > 0 else -x, tenfold.CompileError, "debug.callback"),
        (lambda x: named(named(x, "a")[:1], "a"), tenfold.CompileError, "differ in shape"),
        (lambda x: named("a", x), TypeError, 'named.x, "logits"'),
    ],
)
def test_misuse_is_named(f, error, words):
    with pytest.raises(error, match=words):
        intermediates(f)(X)
    assert list(intermediates(layer)(X)[1]) == ["layer/doubled"]


@pytest.mark.parametrize("wrap", [lambda f: f, tenfold.compile])
def test_assert_shape(wrap):
    f = wrap(lambda x: debug.assert_shape(x, (-1, 3)).sum())
    assert f(np.ones((5, 3))) == 15
    for shape in ((3,), (3, 2), (1, 3, 1)):
        with pytest.raises(AssertionError, match=re.escape(f"The shape is {shape}, not (-1, 3).")):
            f(np.ones(shape))
    chosen = wrap(lambda x: debug.assert_shape(x[x > 1], [2]).sum())
    assert chosen(X) == 5
    with pytest.raises(AssertionError, match="3"):
        chosen(X + 1)


def arrows(text):
    """The edges, by the first lines of their nodes' labels."""
    labels = dict(re.findall(r'(n\d+) \[label="(.*?)(?:\\n|")', text))
    return {(labels[a], labels[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", text)}


def test_the_graph_of_a_function():
    text = debug.graph(lambda x, y: named(np.exp(x), "e") * y, X, y=tenfold.Spec(3, float))
    assert arrows(text) == {("x", "e"), ("e", "multiply"), ("y", "multiply"), ("multiply", "result 0")}


def test_the_graph_of_kernels():
    text = debug.graph(tenfold.compile(lambda x: np.sort(np.exp(x) * x)).lower(X), stage="kernels")
    assert text.count("subgraph") == 1
    assert {("x", "exp"), ("exp", "multiply"), ("multiply", "step 1"), ("step 1", "result")} == arrows(text)


def test_the_graph_of_a_tensors_history():
    x = tenfold.Tensor(4.0, name="x")
    assert arrows(debug.graph(np.sin(x) + x)) == {("x", "sin"), ("sin", "add"), ("x", "add")}


AWKWARD = 'a"]; evil [label="<b>&amp;\\N\\'


def test_names_stay_text():
    text = debug.graph(tenfold.Tensor(1.0, name=AWKWARD))
    assert r'label="a\"]; evil [label=\"<b>&amp;amp;\\N\\\nf64"' in text


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize("stage", ["traced", "optimized", "kernels"])
def test_graphviz_reads_it(stage):
    def f(tree):
        return tenfold.fori_loop(0, 9, lambda i, x: named(np.sin(x), AWKWARD), tree["<&>"])

    text = debug.graph(tenfold.vmap(f), {"<&>": X}, stage=stage)
    drawn = subprocess.run(["dot", "-Tsvg"], input=text, capture_output=True, text=True, check=True)
    shown = [x.text for x in ElementTree.fromstring(drawn.stdout).findall(".//{*}text")]
    assert drawn.stderr == "" and "tree['<&>']" in shown and (AWKWARD in shown) == (stage == "traced")
