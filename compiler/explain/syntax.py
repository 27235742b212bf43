"""Lexers for each stage's text."""

from typing import ClassVar

from pygments import token
from pygments.lexer import Lexer, RegexLexer
from pygments.lexers import get_lexer_by_name

from tenfold.dialects.dtypes import DTYPES

_LANGUAGES = {"python": "python", "triton": "python", "llvm": "llvm", "asm": "gas", "ptx": "ptx"}


class _IRLexer(RegexLexer):
    tokens: ClassVar = {
        "root": [
            (r"//.*", token.Comment),
            (r'"(\\.|[^"\\])*"', token.String),
            (r"%[\w.$-]+", token.Name.Variable),
            (r"@[\w.$]+", token.Name.Function),
            (r"(ten|kernel|builtin)\.\w+", token.Keyword),
            (rf"({'|'.join(DTYPES)})\b(\[[\d, ]*\])?", token.Keyword.Type),
            (r"\d[\w.]*([+-]\d+)?", token.Number),
            (r"\w+|\s+|.", token.Text),
        ]
    }


def lexer(stage: str) -> Lexer:
    """`stage` may also be `python`."""
    options = {"stripnl": False, "ensurenl": False}
    return get_lexer_by_name(_LANGUAGES[stage], **options) if stage in _LANGUAGES else _IRLexer(**options)
