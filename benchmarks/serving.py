"""Serves requests of random shapes with `examples/sentence_encoder.py`, and with eager PyTorch.

Each runner has a process of its own and an empty disk cache. Its time includes any compiling, but not the
imports or the loading of the weights.
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from compare import load

_LARGEST_BATCH, _SHORTEST, _LONGEST = 8, 8, 128


def requests(count, words):
    rng = np.random.default_rng(0)
    for _ in range(count):
        batch, length = rng.integers(1, _LARGEST_BATCH + 1), rng.integers(_SHORTEST, _LONGEST + 1)
        lengths = np.append(rng.integers(1, length + 1, batch - 1), length)
        yield rng.integers(0, words, (batch, length)), np.arange(length) < lengths[:, None]


def with_torch(encoder):
    import torch
    from torch.nn import functional

    weights, config = {name: torch.from_numpy(x) for name, x in encoder.weights.items()}, encoder.config

    def linear(x, name):
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def layer_norm(x, name):
        scale, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return functional.layer_norm(x, x.shape[-1:], scale, shift, config["layer_norm_eps"])

    @torch.inference_mode()
    def encode(tokens, mask):
        tokens, mask = torch.from_numpy(tokens), torch.from_numpy(mask)
        words, places, kinds = (
            weights[f"embeddings.{part}_embeddings.weight"] for part in ("word", "position", "token_type")
        )
        x = layer_norm(words[tokens] + places[: tokens.shape[1]] + kinds[0], "embeddings.LayerNorm")
        for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
            shape = *mask.shape, config["num_attention_heads"], -1
            parts = (linear(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
            q, k, v = (part.view(shape).transpose(1, 2) for part in parts)
            mixed = functional.scaled_dot_product_attention(q, k, v, mask[:, None, None, :])
            x = x + linear(mixed.transpose(1, 2).reshape(x.shape), f"{layer}.attention.output.dense")
            x = layer_norm(x, f"{layer}.attention.output.LayerNorm")
            hidden = functional.gelu(linear(x, f"{layer}.intermediate.dense"))
            x = layer_norm(x + linear(hidden, f"{layer}.output.dense"), f"{layer}.output.LayerNorm")
        return functional.normalize((x * mask[..., None]).sum(1)).numpy()

    return encode


RUNNERS = {"eager PyTorch": with_torch, "Tenfold": lambda encoder: encoder.encode}


def serve(runner, count):
    example = load(Path(__file__).parent.parent / "examples" / "sentence_encoder.py")
    encoder, _ = example.load(example.MODEL)
    encode, batches = RUNNERS[runner](encoder), list(requests(count, encoder.config["vocab_size"]))
    start = time.perf_counter()
    vectors = np.concatenate([encode(*batch) for batch in batches])
    seconds = time.perf_counter() - start
    return vectors, seconds, encode.cache_info().misses if hasattr(encode, "cache_info") else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200)
    count, reference = parser.parse_args().requests, None
    os.environ["TENFOLD_CACHE_MB"] = "0"
    for runner in RUNNERS:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            vectors, seconds, compilations = process.submit(serve, runner, count).result()
        reference = vectors if reference is None else reference
        np.testing.assert_allclose(vectors, reference, atol=1e-5)
        print(f"{runner:24}{seconds:7.2f} s, {compilations} compilations", flush=True)


if __name__ == "__main__":
    main()
