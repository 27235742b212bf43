"""`tenfold opt`: xDSL's optimizer driver, with Tenfold's dialects and passes."""

import argparse
import codecs
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError, VerifyException
from xdsl.xdsl_opt_main import xDSLOptMain

from tenfold.dialects.text import new_context, to_text
from tenfold.passes import PASSES
from tenfold.tools import CommandError


class OptMain(xDSLOptMain):
    def register_all_dialects(self) -> None:
        self.ctx = new_context()

    def register_all_passes(self) -> None:
        for name, each in PASSES.items():
            self.register_pass(name, lambda each=each: each)  # type: ignore[misc]

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.prog = "tenfold opt"
        super().register_all_arguments(arg_parser)

    def get_input_stream(self) -> tuple[IO[bytes], str]:
        stream, _ = super().get_input_stream()
        with stream:
            text = stream.read().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        text.decode()
        return BytesIO(text), "mlir"

    def apply_passes(self, prog: ModuleOp) -> None:
        if not self.args.disable_verify:
            _verify(prog)
        super().apply_passes(prog)


def _verify(module: ModuleOp) -> None:
    """Report the first bad op alone, where xDSL would print the whole module around it."""
    for op in module.walk(region_first=True):
        try:
            op.verify_()
        except VerifyException as error:
            where = ""
            # An op can be too malformed to print.
            with suppress(Exception):
                where = f"\n  in: {to_text(op).splitlines()[0]}"
            raise VerifyException(f"{error}{where}") from None
    module.verify()


def main(arguments: Sequence[str]) -> None:
    try:
        driver = OptMain("Parse an IR file, run passes on it and print the result.", arguments)
    except (ArgSpecParseError, ValueError) as error:
        raise CommandError(f"{error}\nThe passes are {', '.join(PASSES)}.") from None
    try:
        driver.run()
    except BrokenPipeError:
        raise
    except (ParseError, DiagnosticException, OSError) as error:
        raise CommandError(error) from None
    except UnicodeDecodeError:
        raise CommandError(f"{driver.get_input_name()} is not UTF-8 text") from None
    except RecursionError:
        raise CommandError(f"{driver.get_input_name()} is nested too deeply") from None
