"""Serves the sentence encoder all-MiniLM-L6-v2, in plain NumPy, for requests of any shape.

pip install '.[examples]'
python examples/sentence_encoder.py "How do I make my code faster?"

Once the batch size and the length have changed they are symbolic, so a request is padded only to its own
longest sentence, and compiles nothing. Batches of one sentence get code of their own.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy.special import erf

import tenfold

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DOCUMENTS = [
    "A compiler can speed a program up by fusing its loops.",
    "Sourdough needs flour, water, salt and a good deal of patience.",
    "The tide turns about every six hours.",
    "Profile first, and then optimise the slowest function.",
    "Swifts can stay in the air for ten months.",
    "Bees tell each other where the flowers are by dancing.",
    "Caching a result saves computing it twice.",
    "The night train to Vienna leaves at nine.",
    "Basalt cools into six-sided columns.",
]


class Encoder:
    def __init__(self, weights, config):
        self.weights, self.config = weights, config

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def layer_norm(self, x, name):
        centred = x - x.mean(axis=-1, keepdims=True)
        scaled = centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + self.config["layer_norm_eps"])
        return scaled * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attention(self, x, mask, name):
        shape = *mask.shape, self.config["num_attention_heads"], -1
        q, k, v = (
            self.linear(x, f"{name}.{part}").reshape(shape).transpose(0, 2, 1, 3)
            for part in ("query", "key", "value")
        )
        scores = np.where(mask[:, None, None, :], q @ k.mT / q.shape[-1] ** 0.5, -np.inf)
        e = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return (e / e.sum(axis=-1, keepdims=True) @ v).transpose(0, 2, 1, 3).reshape(x.shape)

    @tenfold.compile
    def encode(self, tokens, mask):
        """A unit vector for each row of tokens. `mask` is False for padding."""
        words, places, kinds = (
            self.weights[f"embeddings.{part}_embeddings.weight"]
            for part in ("word", "position", "token_type")
        )
        x = self.layer_norm(words[tokens] + places[: tokens.shape[1]] + kinds[0], "embeddings.LayerNorm")
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            mixed = self.attention(x, mask, f"{layer}.attention.self")
            x = x + self.linear(mixed, f"{layer}.attention.output.dense")
            x = self.layer_norm(x, f"{layer}.attention.output.LayerNorm")
            hidden = self.linear(x, f"{layer}.intermediate.dense")
            x = x + self.linear(0.5 * hidden * (1 + erf(hidden / 2**0.5)), f"{layer}.output.dense")
            x = self.layer_norm(x, f"{layer}.output.LayerNorm")
        total = (x * mask[..., None]).sum(axis=1)
        return total / np.linalg.norm(total, axis=-1, keepdims=True)


def load(model):
    """Load a model by its name on Hugging Face, or from a folder."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    def path(name):
        return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)

    config = json.loads(Path(path("config.json")).read_text())
    tokenizer = Tokenizer.from_file(path("tokenizer.json")).compile()
    return Encoder(load_file(path("model.safetensors")), config), tokenizer


def request(tokenizer, sentences):
    """The model's tokenizer pads to a fixed length, most of which this cuts off again."""
    rows = tokenizer.encode_batch(sentences)
    length = max(sum(row.attention_mask) for row in rows)
    tokens = np.array([row.ids[:length] for row in rows], np.int64)
    return tokens, np.array([row.attention_mask[:length] for row in rows], bool)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("query", nargs="?", default="How do I make my code faster?")
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()

    encoder, tokenizer = load(options.model)
    batches = [DOCUMENTS[:2], DOCUMENTS[2:5], DOCUMENTS[5:], [options.query]]
    vectors, error = [], 0.0
    for tokens, mask in (request(tokenizer, sentences) for sentences in batches):
        start = time.perf_counter()
        vectors.append(encoder.encode(tokens, mask))
        seconds, compilations = time.perf_counter() - start, encoder.encode.cache_info().misses
        print(f"{tokens.shape!s:10}{1e3 * seconds:8.1f} ms, compilations so far: {compilations}")
        error = max(error, abs(vectors[-1] - encoder.encode.__wrapped__(tokens, mask)).max())

    *documents, query = np.concatenate(vectors)
    print(f"\n{options.query}")
    for score, document in sorted(zip(np.dot(documents, query), DOCUMENTS, strict=True), reverse=True):
        print(f"{score:6.2f}  {document}")
    if not error < 1e-5:
        sys.exit(f"NumPy's vectors differ by {error:.1e}.")
    print(f"\nThe vectors are within {error:.1e} of NumPy's.")


if __name__ == "__main__":
    main()
