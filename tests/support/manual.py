"""Reads the manual's pages, and runs their examples: `python -m support.manual PAGE`.

The Python blocks of a page are one script. A comment after a top-level expression says what that gives or
prints, up to any colon: `x + 1  # [2.0, 3.0]: a new array`. A comment that begins with two words is prose.
A block whose first line is `# Needs ...` says what the tests lack, and is only parsed.
"""

import ast
import contextlib
import io
import math
import re
import sys
import tokenize
from pathlib import Path
from types import ModuleType

import numpy as np

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_NUMBER = re.compile(r"(?<![\w.])(-?\d+\.?\d*(?:e[-+]?\d+)?)")
_PROSE = re.compile(r"[A-Za-z]+ [A-Za-z`]")


def blocks(page, language):
    return [code for name, code in _BLOCK.findall(page.read_text(encoding="utf-8")) if name == language]


def _prose(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The targets within the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", _prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    """As GitHub names them."""
    headings = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def script(page):
    """The examples, each on the lines that it has in the page."""
    text, source = page.read_text(encoding="utf-8"), ""
    for block in _BLOCK.finditer(text):
        if block[1] == "python" and block[2].startswith("# Needs "):
            ast.parse(block[2])
        elif block[1] == "python":
            source += "\n" * (text.count("\n", 0, block.start(2)) - source.count("\n")) + block[2]
    return source


def _claims(source):
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {
        token.start[0]: token.string[1:].strip() for token in tokens if token.type == tokenize.COMMENT
    }
    return {line: comment for line, comment in comments.items() if not _PROSE.match(comment)}


def _plain(value):
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {key: _plain(entry) for key, entry in value.items()}
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def reads_as(claim, text):
    """Apart from spaces, and with numbers rounded to the claim's decimals, but to at least three."""

    def is_near(claimed, actual):
        digits, _, exponent = claimed.partition("e")
        last_place = int(exponent or 0) - max(3, len(digits.partition(".")[2]))
        return math.isclose(float(claimed), float(actual), abs_tol=0.51 * 10.0**last_place)

    claimed, actual = _NUMBER.split(claim), _NUMBER.split(text)
    words = [["".join(part.split()) for part in parts[::2]] for parts in (claimed, actual)]
    return words[0] == words[1] and all(map(is_near, claimed[1::2], actual[1::2]))


def _check(comment, value, printed, place):
    shown = [printed] if printed else [repr(_plain(value)), repr(value), str(value)]
    claims = [comment[: end.start()] for end in re.finditer(r": |$", comment)]
    if not any(reads_as(claim, text) for claim in claims for text in shown):
        raise AssertionError(f"{place} says {comment}, but gives {shown[0]}")


def run(page, folder):
    """Tenfold reads the source of what it compiles, so the script is saved in `folder`."""
    source, module = script(page), ModuleType("example")
    (path := folder / f"{page.name}.py").write_text(source, encoding="utf-8")
    claims, names = _claims(source), vars(module)
    sys.modules[module.__name__] = module
    with contextlib.chdir(folder):
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Expr) and statement.end_lineno in claims:
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    value = eval(compile(ast.Expression(statement.value), path, "eval"), names)
                _check(claims[statement.end_lineno], value, output.getvalue(), f"{page}:{statement.lineno}")
            else:
                exec(compile(ast.Module([statement], []), path, "exec"), names)


if __name__ == "__main__":
    run(Path(sys.argv[1]), Path.cwd())
