"""GPT-2 in plain NumPy, with one decorator. Decodes greedily with and without it, and compares.

pip install '.[examples]'
python examples/gpt2.py --prompt "The history of the compiler" --tokens 24

Each step takes one token, and writes its keys and values into a cache in place. With --padded, each step
runs the whole sequence instead.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np

import tenfold


def layer_norm(x, weights, name):
    centred = x - x.mean(axis=-1, keepdims=True)
    scaled = centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5)
    return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def linear(x, weights, name):
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(x, weights, name, heads, cache, last):
    length, width = x.shape
    q, k, v = linear(x, weights, f"{name}.c_attn").reshape(length, 3, heads, -1).transpose(1, 2, 0, 3)
    if cache is None:
        scores = np.where(np.tri(length, dtype=bool), q @ k.mT, -np.inf)
    else:
        keys, values = cache
        keys[:, last], values[:, last] = k[:, 0], v[:, 0]
        scores, v = q @ keys[:, : last + 1].mT, values[:, : last + 1]
    mixed = softmax(scores / q.shape[-1] ** 0.5) @ v
    return linear(mixed.transpose(1, 0, 2).reshape(length, width), weights, f"{name}.c_proj")


@tenfold.compile
def next_token(weights, config, tokens, last, caches):
    """The likeliest token after position `last`. `caches` holds the earlier positions, or is None."""
    places = np.arange(len(tokens)) if caches is None else np.array([last])
    x = weights["wte.weight"][tokens[places]] + weights["wpe.weight"][places]
    for layer in range(config["n_layer"]):
        h, cache = f"h.{layer}", caches and caches[layer]
        normed = layer_norm(x, weights, f"{h}.ln_1")
        x = x + attention(normed, weights, f"{h}.attn", config["n_head"], cache, last)
        hidden = gelu(linear(layer_norm(x, weights, f"{h}.ln_2"), weights, f"{h}.mlp.c_fc"))
        x = x + linear(hidden, weights, f"{h}.mlp.c_proj")
    return np.argmax(weights["wte.weight"] @ layer_norm(x[last if caches is None else 0], weights, "ln_f"))


def empty_caches(weights, config, length):
    """The keys and the values of each layer."""
    table, heads = weights["wte.weight"], config["n_head"]
    shape = heads, length, table.shape[1] // heads
    return [(np.empty(shape, table.dtype), np.empty(shape, table.dtype)) for _ in range(config["n_layer"])]


def generate(step, weights, config, prompt, count, padded=False):
    """Every step has the same shapes, so all positions share one compilation."""
    tokens = np.array(prompt + [0] * count)
    caches = None if padded else empty_caches(weights, config, len(tokens))
    for last in range(len(prompt) - 1 if padded else 0, len(tokens) - 1):
        token = step(weights, config, tokens, last, caches)
        if last + 1 >= len(prompt):
            tokens[last + 1] = token
    return tokens.tolist()


def load(model):
    """Load a model by its name on Hugging Face, or from a folder."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    def path(name):
        return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)

    weights = {
        name.removeprefix("transformer."): w for name, w in load_file(path("model.safetensors")).items()
    }
    return (
        weights,
        json.loads(Path(path("config.json")).read_text()),
        Tokenizer.from_file(path("tokenizer.json")).compile(),
    )


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--prompt", default="Alan Turing believed that computers would one day")
    parser.add_argument("--tokens", type=int, default=24)
    parser.add_argument("--padded", action="store_true", help="decode without a key-value cache")
    options = parser.parse_args()

    weights, config, tokenizer = load(options.model)
    prompt = tokenizer.encode(options.prompt).ids
    if not prompt or not 0 < options.tokens <= config["n_positions"] - len(prompt):
        parser.error(f"give a prompt and ask for at least one token, {config['n_positions']} in all at most")
    task = weights, config, prompt, options.tokens, options.padded
    length = len(prompt) + options.tokens
    steps = options.tokens if options.padded else length - 1

    caches = None if options.padded else empty_caches(weights, config, length)
    _, first_call = timed(next_token, weights, config, np.zeros(length, int), 0, caches)
    compiled, fast = timed(generate, next_token, *task)
    plain, slow = timed(generate, next_token.__wrapped__, *task)

    print(tokenizer.decode(compiled), end="\n\n")
    print(f"first call, which compiles  {first_call:7.2f} s  ({next_token.cache_info().misses} compilation)")
    print(f"NumPy                       {1e3 * slow / steps:7.1f} ms a token")
    print(
        f"Tenfold                     {1e3 * fast / steps:7.1f} ms a token  ({slow / fast:.1f} times as fast)"
    )
    if compiled != plain:
        sys.exit(f"NumPy's text differs:\n{tokenizer.decode(plain)}")
    print("The text is the same as NumPy's.")


if __name__ == "__main__":
    main()
