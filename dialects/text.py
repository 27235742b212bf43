"""Reading and writing the text form."""

import re
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRLexer

from tenfold.dialects.gpu import GPU
from tenfold.dialects.kernel import Kernel
from tenfold.dialects.loop import Loop
from tenfold.dialects.ten import Ten

__all__ = ["new_context", "parse", "to_text"]

# xDSL's own pattern matches the same strings, but takes exponential time to refuse one that is not closed.
MLIRLexer._unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


def new_context() -> Context:
    context = Context()
    for dialect in (Builtin, Ten, Loop, Kernel, GPU):
        context.load_dialect(dialect)
    return context


def parse(text: str, name: str = "<string>") -> ModuleOp:
    module = Parser(new_context(), text, name).parse_module()
    module.verify()
    return module


def to_text(op: Operation, *, lines: bool = False, generic: bool = False) -> str:
    """With `lines`, each op is followed by the Python line that it came from.

    The `generic` form is MLIR's: the same for every op, with every parameter and type written out.
    """
    stream = StringIO()
    Printer(stream, print_generic_format=generic, print_debuginfo=lines).print_op(op)
    return stream.getvalue() + "\n"
