"""Convolutional networks, each with the native convolutions of every runner and in its best layout.

Tenfold and JAX get channels-last arrays, and their weights as arguments. PyTorch gets channels-last tensors,
and runs eagerly or compiled, whichever is faster. For inference it folds and repacks its weights once.
NumPy, with autograd for the gradients, is only the reference.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from workloads import Workload, _normal

import tenfold

_RATE = 0.05


class _Layers(NamedTuple):
    """What the networks below need of a library."""

    conv: Callable  # (x, kernel, stride), padded by half the kernel
    max_pool: Callable  # (x, size, stride, pad)
    relu: Callable
    mean: Callable  # over the pixels
    log_softmax: Callable


# The networks


def _resnet18(layers, weights, images):
    def normalised(x, layer, stride):
        kernel, scale, shift = layer
        return layers.conv(x, kernel, stride) * scale + shift

    stem, blocks, (matrix, bias) = weights
    x = layers.max_pool(layers.relu(normalised(images, stem, 2)), 3, 2, 1)
    for first, second, *shortcut in blocks:
        y = normalised(layers.relu(normalised(x, first, 2 if shortcut else 1)), second, 1)
        x = layers.relu(y + (normalised(x, shortcut[0], 2) if shortcut else x))
    return layers.mean(x) @ matrix + bias


def _loss(layers, weights, images, targets):
    """Two pairs of convolutions with a pool after each, a strided one, and a classifier."""
    x = images
    for n in range(5):
        x = layers.relu(layers.conv(x, weights[2 * n], 2 if n == 4 else 1) + weights[2 * n + 1])
        x = layers.max_pool(x, 2, 2, 0) if n % 2 else x
    return -(layers.log_softmax(layers.mean(x) @ weights[-2] + weights[-1]) * targets).sum() / len(images)


def _step(layers, value_and_grad, weights, images, targets):
    value, gradient = value_and_grad(partial(_loss, layers))(weights, images, targets)
    return value, *(w - _RATE * g for w, g in zip(weights, gradient, strict=True))


# The libraries


def _channels_last(numpy, conv, max_pool):
    def log_softmax(z):
        z = z - numpy.max(z, axis=1, keepdims=True)
        return z - numpy.log(numpy.sum(numpy.exp(z), axis=1, keepdims=True))

    return _Layers(
        conv, max_pool, lambda x: numpy.maximum(x, 0), lambda x: numpy.mean(x, (1, 2)), log_softmax
    )


def _tenfold_layers():
    return _channels_last(
        np,
        lambda x, kernel, stride: tenfold.nn.conv(x, kernel, stride, len(kernel) // 2),
        tenfold.nn.max_pool,
    )


def _numpy_layers():
    import autograd.numpy as anp
    from autograd.extend import defvjp, primitive

    def shifted(x, size, stride):
        room = x.shape[1] - size + 1
        return [x[:, i : i + room : stride, j : j + room : stride] for i, j in np.ndindex(size, size)]

    def add_back(x, size, stride, gradient):
        total = np.zeros_like(x)
        for tap, view in enumerate(shifted(total, size, stride)):
            view += gradient[:, :, :, tap]
        return total

    # autograd's own derivative of a slice is a slow scatter.
    stacked = primitive(lambda *window: np.stack(shifted(*window), 3))
    defvjp(stacked, lambda _, *window: partial(add_back, *window))

    def patches(x, size, stride, pad):
        return stacked(anp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)), "constant"), size, stride)

    def conv(x, kernel, stride):
        by_tap = kernel.reshape(-1, *kernel.shape[2:])
        return anp.tensordot(patches(x, len(kernel), stride, len(kernel) // 2), by_tap)

    # Every pool follows a ReLU, so zeros will do as its padding.
    return _channels_last(anp, conv, lambda x, *window: anp.max(patches(x, *window), axis=3))


def _jax_layers():
    from jax import lax, numpy

    def conv(x, kernel, stride):
        pads = [(len(kernel) // 2,) * 2] * 2
        return lax.conv_general_dilated(x, kernel, (stride,) * 2, pads, None, None, ("NHWC", "HWIO", "NHWC"))

    def max_pool(x, size, stride, pad):
        pads = ((0, 0), (pad, pad), (pad, pad), (0, 0))
        return lax.reduce_window(x, -np.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), pads)

    return _channels_last(numpy, conv, max_pool)


def _torch_layers():
    from torch.nn import functional

    return _Layers(
        lambda x, kernel, stride: functional.conv2d(x, kernel, None, stride, kernel.shape[2] // 2),
        functional.max_pool2d,
        functional.relu,
        lambda x: x.mean((2, 3)),
        partial(functional.log_softmax, dim=1),
    )


def _as_tensor(x, device, axes=(3, 2, 0, 1)):
    """PyTorch names the channels first, but is fastest when they are last in memory."""
    import torch

    tensor = torch.from_numpy(x).to(device)
    if x.ndim == 4:
        return tensor.permute(axes).contiguous(memory_format=torch.channels_last)
    return tensor.reshape(-1, 1, 1) if x.ndim == 3 else tensor


def _faster_of(calls, device):
    """The first call tries each. On the CPU, PyTorch's eager convolutions can beat its compiled ones."""
    import torch

    chosen = []

    def seconds(call, args):
        start = time.perf_counter()
        call(*args)
        torch.get_device_module(torch.device(device)).synchronize()
        return time.perf_counter() - start

    def faster(*args):
        if not chosen:
            chosen.append(min(calls, key=lambda call: min(seconds(call, args) for _ in range(6))))
        return chosen[0](*args)

    return faster


def _torch_resnet18(device, weights, images):
    import torch
    import torch._inductor.config

    # Only the parameters of a module are frozen.
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = _torch_layers()
            self.weights = tenfold.tree.map(lambda x: torch.nn.Parameter(_as_tensor(x, device)), weights)
            self.registered = torch.nn.ParameterList(tenfold.tree.leaves(self.weights))

        def forward(self, x):
            return _resnet18(self.layers, self.weights, x)

    torch._inductor.config.freezing = True
    network = Network().eval()
    call = _faster_of([network, torch.compile(network, fullgraph=True)], device)
    return torch.no_grad()(call), (_as_tensor(images, device, (0, 3, 1, 2)),)


def _torch_step(device, given, images, targets):
    import torch

    def step(loss, weights, images, targets):
        value = loss(weights, images, targets)
        gradient = torch.autograd.grad(value, weights)
        with torch.no_grad():
            new = torch._foreach_add(weights, gradient, alpha=-_RATE)
        views = (w.permute(2, 3, 1, 0) if w.ndim == 4 else w for w in new)
        return value.detach(), *(w.view(old.shape) for w, old in zip(views, given, strict=True))

    loss = partial(_loss, _torch_layers())
    call = _faster_of([partial(step, loss), partial(step, torch.compile(loss, fullgraph=True))], device)
    weights = [_as_tensor(w, device).requires_grad_() for w in given]
    return call, (weights, _as_tensor(images, device, (0, 3, 1, 2)), _as_tensor(targets, device))


# The workloads


def _kernel(rng, size, inputs, outputs):
    return _normal(rng, size, size, inputs, outputs, scale=(2 / inputs) ** 0.5 / size)


def _inference(rng, batch):
    def layer(size, inputs, outputs):
        scale, shift = _normal(rng, 2, 1, 1, outputs, scale=0.1)
        return _kernel(rng, size, inputs, outputs), scale + 0.7, shift

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = tuple(
        (layer(3, a, b), layer(3, b, b), *([layer(1, a, b)] if a != b else [])) for a, b in pairwise(widths)
    )
    weights = layer(7, 3, 64), blocks, (_normal(rng, 512, 1000, scale=0.05), _normal(rng, 1000))
    layers = _tenfold_layers()
    return Workload(
        lambda *args: _resnet18(layers, *args),
        (weights, _normal(rng, batch, 224, 224, 3)),
        for_numpy=lambda *args: _resnet18(_numpy_layers(), *args),
        for_jax=lambda *args: _resnet18(_jax_layers(), *args),
        for_torch=_torch_resnet18,
    )


def resnet18_one_image(rng):
    return _inference(rng, 1)


def resnet18_eight_images(rng):
    return _inference(rng, 8)


def convnet_training_step(rng):
    """A step of SGD on 64 images of CIFAR's size."""
    weights = []
    for inputs, outputs in pairwise([3, 32, 32, 64, 64, 128]):
        weights += _kernel(rng, 3, inputs, outputs), _normal(rng, 1, 1, outputs, scale=0.1)
    weights += _normal(rng, 128, 10, scale=0.1), _normal(rng, 10, scale=0.1)
    targets = np.eye(10, dtype=np.float32)[rng.integers(10, size=64)]
    layers = _tenfold_layers()

    def with_numpy(*args):
        import autograd

        return _step(_numpy_layers(), autograd.value_and_grad, *args)

    def with_jax(*args):
        import jax

        return _step(_jax_layers(), jax.value_and_grad, *args)

    return Workload(
        lambda *args: _step(layers, tenfold.value_and_grad, *args),
        (tuple(weights), _normal(rng, 64, 32, 32, 3), targets),
        for_numpy=with_numpy,
        for_jax=with_jax,
        for_torch=_torch_step,
    )
