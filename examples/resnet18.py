"""Classifies scikit-learn's two sample photographs into ImageNet's classes, with a pretrained ResNet-18.

    python examples/resnet18.py [MODEL]

MODEL is a name on Hugging Face or a folder, with weights as timm names them.
"""

import sys
import time
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tenfold
from tenfold import nn

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
PHOTOGRAPHS = "china.jpg", "flower.jpg"


def resnet18(weights, images, conv=nn.conv, max_pool=nn.max_pool):
    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        centred = conv(x, kernel, stride, len(kernel) // 2) - weights[f"{norm}.running_mean"]
        return centred * scale + weights[f"{norm}.bias"]

    x = max_pool(np.maximum(layer(images, "conv1", "bn1", 2), 0), 3, 2, 1)
    for block in [f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        y = np.maximum(layer(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1), 0)
        if shrinks:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = np.maximum(layer(y, f"{block}.conv2", f"{block}.bn2") + x, 0)
    return x.mean(axis=(1, 2)) @ weights["fc.weight"].T + weights["fc.bias"]


def in_plain_numpy(weights, images):
    """The same network in float64, with layers that owe nothing to Tenfold."""

    def windows(x, size, stride, pad, fill):
        x = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)), constant_values=fill)
        return sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]

    def conv(x, kernel, stride, pad):
        return np.tensordot(windows(x, len(kernel), stride, pad, 0), kernel, ((4, 5, 3), (0, 1, 2)))

    def max_pool(x, size, stride, pad):
        return windows(x, size, stride, pad, -np.inf).max(axis=(4, 5))

    return resnet18(weights, images.astype(np.float64), conv, max_pool)


def load(model):
    """The weights, with each kernel turned from PyTorch's (out, in, height, width) into Keras's order."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    file = "model.safetensors"
    stored = load_file(Path(model, file) if Path(model).is_dir() else hf_hub_download(model, file))
    return {name: w.transpose(2, 3, 1, 0).copy() if w.ndim == 4 else w for name, w in stored.items()}


@tenfold.compile
def prepare(photograph):
    """The central square, at the network's size and normalised."""
    height, width, _ = photograph.shape
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = photograph[top : top + side, left : left + side].astype(np.float32) / 255
    return (nn.resize(square, (224, 224), antialias=True) - MEAN) / DEVIATION


def main(model="timm/resnet18.a1_in1k"):
    from sklearn.datasets import load_sample_image

    weights, classify = load(model), tenfold.compile(resnet18)
    images = np.stack([prepare(load_sample_image(name)) for name in PHOTOGRAPHS])
    for call in ("first", "second"):
        start = time.perf_counter()
        logits = classify(weights, images)
        print(f"The {call} call took {1e3 * (time.perf_counter() - start):.0f} ms.")

    chances = tenfold.special.softmax(logits, axis=1)
    for name, row in zip(PHOTOGRAPHS, chances, strict=True):
        print(f"{name}:", ", ".join(f"class {n} ({row[n]:.0%})" for n in np.argsort(-row)[:3]))

    error = np.abs(logits - in_plain_numpy(weights, images)).max()
    print(f"The logits are within {error:.1e} of NumPy's in float64.")
    assert error < 1e-3


if __name__ == "__main__":
    main(*sys.argv[1:])
