"""Convolutions large enough for the register tile and `tl.dot`, what they cost, and bad input."""

import random
import sys

import numpy as np
import pytest

import tenfold
from support.gpu import MOST_SHARED_BYTES, compile_kernels, plan_of, spilled_bytes
from support.library_table.windows import slide
from tenfold import Spec, nn, prims
from tenfold.dialects import kernel
from tenfold.dialects.dtypes import BFLOAT16


def whole_numbers(rng, shape, dtype):
    """Small, so that every sum is exact in any order."""
    real, imag = rng.integers(-2, 3, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def by_loops(x, w, g, strides, padding, dilation):
    """The convolution, and the pullback of `g` to its two operands."""
    dtype, groups = x.dtype, x.shape[-1] // w.shape[-2]
    x, w, g = (a.astype(complex).reshape(*a.shape[:-1], groups, -1) for a in (x, w, g))
    y, dx, dw = map(np.zeros_like, (g, x, w))
    for window, tap, at in slide(x.shape[1:-2], w.shape[:-3], strides, padding, 1, dilation)[1]:
        if at is not None:
            y[:, *window] += np.einsum("ngc,cgf->ngf", x[:, *at], w[tap])
            dx[:, *at] += np.einsum("ngf,cgf->ngc", g[:, *window], w[tap].conj())
            dw[tap] += np.einsum("ngc,ngf->cgf", x[:, *at].conj(), g[:, *window])
    flat = (a.reshape(*a.shape[:-2], -1) for a in (y, dx, dw))
    return [(a if dtype.kind == "c" else a.real).astype(dtype) for a in flat]


def check_both_ways(input_shape, kernel_shape, strides, padding, dilation, dtype, device, order="C"):
    def conv(x, w):
        return nn.conv(x, w, strides, padding, dilation_rate=dilation)

    def both_ways(x, w, g):
        y, pullback = tenfold.vjp(conv, x, w)
        return y, *pullback(g)

    rng = np.random.default_rng(0)
    x, w = (whole_numbers(rng, shape, dtype).copy(order) for shape in (input_shape, kernel_shape))
    eager = conv(x, w)
    g = whole_numbers(rng, eager.shape, dtype)
    expected = by_loops(x, w, g, strides, padding, dilation)
    actual = tenfold.compile(both_ways, device=device)(x, w, g)
    for got, wanted in zip((eager, *actual), (expected[0], *expected), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", BFLOAT16, "complex64"], ids=str)
def test_tiled_kernels(dtype, device):
    check_both_ways((2, 5, 6, 8), (3, 3, 8, 20), (2, 1), "same", 1, dtype, device)


def test_sums_deeper_than_one_pass():
    check_both_ways((5, 20, 19, 48), (3, 3, 48, 70), 1, "same", 1, "float32", None)


def test_weight_gradient_summed_in_pieces(device):
    check_both_ways((64, 130, 4), (3, 4, 4), 1, "valid", 1, "float32", device)


def test_random_geometries(sample):
    for seed in sample(range(150), 12):
        rng = random.Random(seed)
        rank, groups = rng.choice([1, 2, 2, 3]), rng.choice([1, 1, 2, 17])
        taps, strides, dilation = ([rng.randint(1, top) for _ in range(rank)] for top in (6 - rank, 4, 2))
        padding = tuple((rng.randint(-1, 3), rng.randint(-1, 3)) for _ in range(rank))
        extents = [
            (k - 1) * d + 3 + rng.randrange(24 // rank**2) for k, d in zip(taps, dilation, strict=True)
        ]
        taken, given = (rng.choice([1, 3, 8, 21] if groups < 3 else [1, 1, 4]) for _ in range(2))
        shapes = (rng.randint(1, 4), *extents, groups * taken), (*taps, taken, groups * given)
        check_both_ways(*shapes, strides, padding, dilation, "float32", None, rng.choice("CCF"))


def test_batches_and_second_derivatives_of_gradients():
    """These give each of a convolution's three arrays from the other two, with either one mapped."""
    rng = np.random.default_rng(0)
    xs, ws = whole_numbers(rng, (3, 2, 9, 8), float), whole_numbers(rng, (3, 3, 4, 10), float)
    gradient = tenfold.grad(lambda x, w: (nn.conv(x, w, 2, "same") ** 2).sum(), (0, 1))
    for axes, arguments in ((0, None), (xs, ws[0])), ((None, 0), (xs[0], ws)), ((0, 0), (xs, ws)):
        for n, row in enumerate(zip(*tenfold.vmap(gradient, axes)(*arguments), strict=True)):
            alone = gradient(*(a if axis is None else a[n] for a, axis in zip(arguments, axes, strict=True)))
            for got, wanted in zip(row, alone, strict=True):
                np.testing.assert_array_equal(got, wanted)


def test_tied_maxima_share_the_gradient(device):
    x = np.array([1.0, 3, 3, 0, 2]).reshape(1, 5, 1)
    gradient = tenfold.compile(tenfold.grad(lambda x: nn.max_pool(x, 3, 1, "same").sum()), device=device)(x)
    assert gradient.ravel().tolist() == [0, 2, 2, 0, 1]


def test_special_values():
    x = np.array([-np.inf, -5, np.nan, 1, np.inf, 2]).reshape(1, 6, 1)
    for run in (lambda f: f, tenfold.compile):
        np.testing.assert_array_equal(run(nn.max_pool)(x, 2, 2, 1).ravel(), [-np.inf, np.nan, np.inf, 2])
        stretched = run(nn.resize)(x[:, 3:], 5, align_corners=True)
        np.testing.assert_array_equal(stretched.ravel(), [1, np.inf, np.inf, np.inf, 2])


def test_operands_promote():
    x, w = np.ones((1, 4, 2), np.uint8), np.ones((2, 2, 3), np.float32)
    assert nn.conv(x, w).dtype == tenfold.compile(nn.conv)(x, w).dtype == np.float32


# Cost


def largest_temporary(lowered):
    (program,) = (op for op in lowered.kernels[0].parent.ops if isinstance(op, kernel.ProgramOp))
    allocations = [op.result for op in program.walk() if isinstance(op, kernel.AllocOp)]
    return max((kernel.buffer_of(x).size for x in allocations), default=0)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("padding", ["valid", "same"])
def test_windows_never_take_memory(dtype, padding):
    def loss(x, w):
        return (nn.conv(np.maximum(x, 0), w, 1, padding) ** 2).sum()

    x, w = Spec((8, 32, 32, 16), dtype), Spec((5, 5, 16, 16), dtype)
    assert largest_temporary(tenfold.compile(tenfold.grad(loss, (0, 1))).lower(x, w)) <= 8 * 36 * 36 * 16


def test_nor_do_windows_of_an_upsampled_image():
    layer = tenfold.compile(lambda x, w: nn.conv(nn.resize(x, (32, 32), "nearest"), w))
    assert largest_temporary(layer.lower(Spec((1, 16, 16, 8), "f4"), Spec((3, 3, 8, 8), "f4"))) <= 32 * 32 * 8


def test_a_layer_is_one_kernel():
    x, bias = Spec((8, 32, 32, 16), "f4"), Spec((16,), "f4")
    for convolve, shape in (nn.conv, (3, 3, 16, 16)), (nn.depthwise_conv, (3, 3, 16, 1)):
        layer = tenfold.compile(lambda x, w, b, convolve=convolve: np.maximum(convolve(x, w) + b, 0))
        assert len(layer.lower(x, Spec(shape, "f4"), bias).kernels) == 1


def test_a_kernel_is_read_where_it_lies_in_any_order():
    rng = np.random.default_rng(0)
    x, w = whole_numbers(rng, (2, 9, 9, 5), "f4"), whole_numbers(rng, (3, 2, 5, 20), "f4")
    expected, conv = nn.conv(x, w), tenfold.compile(nn.conv)
    for order in [(3, 2, 0, 1), (3, 0, 1, 2), (3, 2, 1, 0), (2, 0, 1, 3)]:
        stored = w.transpose(order).copy().transpose(np.argsort(order))
        np.testing.assert_array_equal(conv(x, stored), expected)
        assert len(conv.lower(x, stored).kernels) == 1


def test_an_epilogue_writes_into_the_next_layers_padding():
    layers = tenfold.compile(lambda x, w: nn.conv(np.maximum(nn.conv(x, w), 0), w, 1, "same"))
    launches = layers.lower(Spec((8, 34, 34, 16), "f4"), Spec((3, 3, 16, 16), "f4")).kernels
    is_product = [any(isinstance(op, kernel.MatmulOp) for op in each.walk()) for each in launches]
    assert is_product[-2:] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="Triton exists only for Linux")
def test_gpu_kernels_use_tensor_cores_and_fit():
    layer = tenfold.compile(lambda x, w: np.maximum(nn.conv(x, w, 2), 0))
    lowered = layer.lower(Spec((32, 57, 57, 64), "f2"), Spec((3, 3, 64, 128), "f2"))
    (binary,) = compile_kernels(plan_of(lowered.function))
    assert "mma" in binary.ptx and binary.shared_bytes <= MOST_SHARED_BYTES and not spilled_bytes(binary)


# Bad input

X, W = np.ones((2, 6, 6, 4)), np.ones((3, 3, 4, 6))
LAST = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda: nn.conv(X[0], W), ValueError, "same number of axes"),
        (lambda: nn.conv(X, W[:, :, :3]), ValueError, "no multiple"),
        (lambda: nn.conv(X, W[:, :, :1]), ValueError, "4 groups"),
        (lambda: nn.conv(X, W[:0]), ValueError, "kernel's size"),
        (lambda: nn.conv(X, W, 0), ValueError, "strides must be at least 1"),
        (lambda: nn.conv(X, W, 1.5), TypeError, "integer"),
        (lambda: nn.conv(X, W, (1, 1, 1)), ValueError, "2 of them"),
        (lambda: nn.conv(X, W, padding="full"), ValueError, "padding"),
        (lambda: nn.conv(X, W, data_format="NCHW"), ValueError, "data_format"),
        (lambda: nn.conv(X, W, dilation_rate=3), ValueError, "does not fit"),
        (lambda: nn.depthwise_conv(X, W.mT), ValueError, "takes 6"),
        (lambda: nn.conv_transpose(X, W), ValueError, "takes 6"),
        (lambda: nn.conv_transpose(X, W.mT, padding=4), ValueError, "leaves nothing"),
        (lambda: nn.conv_transpose(X, W.mT, groups=3), ValueError, "3 groups"),
        (lambda: nn.max_pool(X[0, 0], 2), ValueError, "spatial"),
        (lambda: nn.average_pool(X, 7), ValueError, "does not fit"),
        (lambda: nn.resize(X, (2, 2), "bicubic"), ValueError, "interpolation"),
        (lambda: nn.resize(X, (2, 0)), ValueError, "size"),
        (lambda: nn.resize(X, 2, axes=4), np.exceptions.AxisError, "axis 4"),
        (lambda: nn.resize(X, (2, 2), crop_to_aspect_ratio=True), TypeError, "crop_to_aspect_ratio"),
        (lambda: prims.conv_general(X, W), ValueError, "features"),
        (lambda: prims.conv_general(X, W, dimension_numbers=("NHWC", "HWIO", "NHW")), ValueError, "orders"),
        (lambda: prims.conv_general(X, W, batch_group_count=3, **LAST), ValueError, "batch of 2"),
        (lambda: prims.conv_general(X, W, 1, "same", 2, **LAST), ValueError, "explicitly"),
        (lambda: prims.reduce_window(X, X, np.add, 1), ValueError, "scalar"),
        (lambda: prims.reduce_window(X, 0, "add", 1), TypeError, "function"),
        (lambda: prims.reduce_window(X, 0, np.less, 2), TypeError, "must give"),
    ],
)
def test_bad_input(call, error, says):
    for run in (call, tenfold.compile(call)):
        with pytest.raises(error, match=says):
            run()
