"""`save` and `load`."""

import dataclasses
import json
import os
import random
import re
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tenfold
from support.agreement import assert_same
from tenfold import Tensor
from tenfold.dialects.dtypes import DTYPES

X = np.arange(6.0).reshape(2, 3)
Pair = namedtuple("Pair", "z a")


@dataclasses.dataclass
class Model:
    layers: list
    step: int


def everything():
    """What samples/format-1.safetensors holds. That file must never change."""
    return {
        "dtypes": {
            name: (X - 1j * X if name[0] == "c" else X).astype(dtype) for name, dtype in DTYPES.items()
        },
        "plain": (None, True, 2**70, -0.0, float("inf"), 1 - 2j, "tëxt", np.float32(1.5), np.complex64(1j)),
        (1, "key"): [np.array(3), np.zeros((0, 2), complex), {}],
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_a_file_of_the_first_format_still_opens():
    found = tenfold.load(Path(__file__).parent / "samples" / "format-1.safetensors")
    tensor = found.pop("tensor")
    assert_same(found, everything())
    assert (type(tensor), tensor.name, tensor.requires_grad) == (Tensor, "w", True)
    assert_same(tensor.value, X)


def test_every_dtype_and_container_comes_back(path):
    tenfold.save(path, everything())
    found = tenfold.load(str(path))
    assert_same(found, everything())
    assert list(found) == list(everything())
    assert all(x.flags.writeable for x in found["dtypes"].values())


def test_any_layout_and_any_name(path):
    tree = {"a": {"b": X.T}, "a.b": X[::-1, ::2], "__metadata__": X.astype(">i4"), "": (X * 1j).T}
    tenfold.save(path, tree)
    assert_same(tenfold.load(path), tree | {"__metadata__": X.astype("i4")})
    tenfold.save(path, X)
    assert_same(tenfold.load(path), X)


def test_tensors_come_back_as_leaves_and_tied_arrays_as_one(path):
    w = Tensor(X, name="w") * 2
    tenfold.save(path, [w, w, tenfold.numpy.asarray(X)])
    first, second, constant = tenfold.load(path)
    assert first is second and first.is_leaf and first.requires_grad and not constant.requires_grad
    assert_same(first.value, X * 2)


def test_classes_come_from_a_template_and_other_programs_see_paths(path):
    model = Model([Pair(X, X + 1)], 7)
    tenfold.save(path, model)
    assert set(safetensors.numpy.load_file(path)) == {"layers.0.z", "layers.0.a"}
    assert_same(tenfold.load(path), {"layers": [{"z": X, "a": X + 1}], "step": 7})
    found = tenfold.load(path, like=Model([Pair(0, 0)], 0))
    assert (type(found), type(found.layers[0]), found.step) == (Model, Pair, 7)
    assert_same(found.layers[0].a, X + 1)
    with pytest.raises(ValueError, match=r"At tree\.layers, `like` has the entries \[0, 1\]"):
        tenfold.load(path, like=Model([0, 0], 0))


@pytest.mark.parametrize("bad", [np.array([None]), np.array(["a"]), np.ma.masked_array([1]), print, {1}, b""])
def test_what_cannot_be_saved_leaves_the_old_file(path, bad):
    tenfold.save(path, X)
    with pytest.raises(TypeError, match=r"save cannot write.*bad"):
        tenfold.save(path, {"good": X + 1, "bad": bad})
    assert_same(tenfold.load(path), X)


def test_a_failed_write_leaves_the_old_file_and_no_other(path, monkeypatch):
    def interrupted(arrays, draft, metadata):
        draft.write_bytes(b"half")
        raise KeyboardInterrupt

    tenfold.save(path, X)
    monkeypatch.setattr(safetensors.numpy, "save_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tenfold.save(path, X + 1)
    assert list(path.parent.iterdir()) == [path]
    assert_same(tenfold.load(path), X)


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_the_files_mode_stay(path):
    tenfold.save(path, X)
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    tenfold.save(link, X + 1)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert_same(tenfold.load(path), X + 1)


def test_a_truncated_file_is_refused(path):
    tenfold.save(path, {"x": X})
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            tenfold.load(path)


def test_any_damage_that_is_noticed_gives_a_value_error_with_its_cause(path, exhaustive):
    tenfold.save(path, [everything(), Tensor(X, "w")])
    whole, chance, refusals = path.read_bytes(), random.Random(0), 0
    end = 8 + int.from_bytes(whole[:8], "little")
    tokens = re.split(rb'(\\?"[^"\\]*\\?"|\d+)', whole[8:end])
    others = [b"0", b"-1", b"1e999", b"9" * 400, b"[]", b"{}", b"null", b'"F8_E4M3"', b"[" * 5000]
    for _ in range(20_000 if exhaustive else 500):
        damaged = tokens.copy()
        damaged[chance.randrange(1, len(tokens), 2)] = chance.choice(chance.choice([others, tokens]))
        header = b"".join(damaged)
        path.write_bytes(len(header).to_bytes(8, "little") + header + whole[end:])
        try:
            tenfold.load(path)
        except ValueError as error:
            refusals += 1
            assert str(path) in str(error)
            assert error.__cause__ is not None or re.search("did not write|has format", str(error))
    assert refusals > 250


def test_foreign_files_and_bad_paths_are_refused(path):
    def described(format, tree):
        return {"tenfold.format": format, "tenfold.tree": json.dumps(tree)}

    for metadata, complaint in [
        (None, "did not write"),
        (described("2", None), "has format 2"),
        (described("0", None), "damaged .*no format 0"),
        (described("1", {"kind": "float", "text": 10**400}), "damaged"),
        (described("1", {"kind": "scalar", "key": "x", "dtype": "f64"}), "damaged"),
        (described("1", {"kind": "list", "items": "text"}), "damaged"),
        (described("1", {"kind": "array", "key": "x", "dtype": "f32"}), "damaged"),
        (described("1", {"kind": "array", "key": "y", "dtype": "f64"}), "damaged"),
        (described("1", {"kind": "class"}), "damaged"),
    ]:
        safetensors.numpy.save_file({"x": X}, path, metadata)
        with pytest.raises(ValueError, match=complaint):
            tenfold.load(path)
    with path.open("wb") as file:
        np.save(file, X)
    with pytest.raises(ValueError, match="not a safetensors file"):
        tenfold.load(path)
    for attempt in (tenfold.load, lambda path: tenfold.save(path, X)):
        with pytest.raises(FileNotFoundError, match="nowhere/file"):
            attempt(path.parent / "nowhere/file")
    with pytest.raises(OSError) as caught:
        tenfold.save(path.parent, X)
    assert (caught.value.filename, caught.value.filename2) == (str(path.parent), None)
    with pytest.raises(TypeError, match="path first"):
        tenfold.save({"x": X}, path)
    with pytest.raises(tenfold.CompileError, match="only once"):
        tenfold.compile(lambda x: tenfold.save("unused", x))(X)
