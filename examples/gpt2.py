"""GPT-2 in plain NumPy, with one decorator. Decodes greedily with and without it, and compares.

pip install '.[examples]'
python examples/gpt2.py --prompt "The history of the compiler" --tokens 24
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


def attention(x, weights, name, heads):
    length, width = x.shape
    q, k, v = linear(x, weights, f"{name}.c_attn").reshape(length, 3, heads, -1).transpose(1, 2, 0, 3)
    scores = q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5
    mixed = softmax(np.where(np.tri(length, dtype=bool), scores, -np.inf)) @ v
    return linear(mixed.transpose(1, 0, 2).reshape(length, width), weights, f"{name}.c_proj")


@tenfold.compile
def next_token(weights, config, tokens, last):
    """The likeliest token after position `last`. Attention is causal, so the padding changes nothing."""
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for layer in range(config["n_layer"]):
        h = f"h.{layer}"
        x = x + attention(layer_norm(x, weights, f"{h}.ln_1"), weights, f"{h}.attn", config["n_head"])
        hidden = gelu(linear(layer_norm(x, weights, f"{h}.ln_2"), weights, f"{h}.mlp.c_fc"))
        x = x + linear(hidden, weights, f"{h}.mlp.c_proj")
    return np.argmax(weights["wte.weight"] @ layer_norm(x[last], weights, "ln_f"))


def generate(step, weights, config, prompt, count):
    """Pads to the final length, so that every step has the same shapes and compiles once."""
    tokens = np.array(prompt + [0] * count)
    for last in range(len(prompt) - 1, len(tokens) - 1):
        tokens[last + 1] = step(weights, config, tokens, last)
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
    options = parser.parse_args()

    weights, config, tokenizer = load(options.model)
    prompt = tokenizer.encode(options.prompt).ids
    if not prompt or not 0 < options.tokens <= config["n_positions"] - len(prompt):
        parser.error(f"give a prompt and ask for at least one token, {config['n_positions']} in all at most")
    task = weights, config, prompt, options.tokens

    _, first_call = timed(
        next_token, weights, config, np.array(prompt + [0] * options.tokens), len(prompt) - 1
    )
    compiled, fast = timed(generate, next_token, *task)
    plain, slow = timed(generate, next_token.__wrapped__, *task)

    print(tokenizer.decode(compiled), end="\n\n")
    print(f"first call, which compiles  {first_call:7.2f} s  ({next_token.cache_info().misses} compilation)")
    print(f"NumPy                       {1e3 * slow / options.tokens:7.1f} ms a token")
    print(
        f"Tenfold                     {1e3 * fast / options.tokens:7.1f} ms a token  ({slow / fast:.1f} times as fast)"
    )
    if compiled != plain:
        sys.exit(f"NumPy's text differs:\n{tokenizer.decode(plain)}")
    print("The text is the same as NumPy's.")


if __name__ == "__main__":
    main()
