"""`tenfold opt`: xDSL's optimizer driver, with Tenfold's dialects and passes."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, VerifyException
from xdsl.xdsl_opt_main import xDSLOptMain

from tenfold.dialects.text import new_context, to_text
from tenfold.explain.terminal import highlighted
from tenfold.passes import ENTRIES, PIPELINES, manager
from tenfold.tools import CommandError
from tenfold.tools.ir_files import read_text, reading_ir


class OptMain(xDSLOptMain):
    def register_all_dialects(self) -> None:
        self.ctx = new_context()

    def register_all_passes(self) -> None:
        for name in ENTRIES:
            self.register_pass(name, partial(manager.class_of, name))

    def setup_pipeline(self) -> None:
        steps = (str(spec) for spec in parse_pipeline(self.args.passes))
        self.args.passes = ",".join(map(str, manager.flatten(steps)))
        super().setup_pipeline()

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.prog = "tenfold opt"
        super().register_all_arguments(arg_parser)

    def get_input_stream(self) -> tuple[IO[bytes], str]:
        return BytesIO(read_text(self.args.input_file or "-").encode()), "mlir"

    def output_resulting_program(self, prog: ModuleOp) -> str:
        text = super().output_resulting_program(prog)
        return text if self.args.output_file else highlighted(text, "traced", sys.stdout)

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
        raise CommandError(f"{error}\nThe passes are {', '.join([*PIPELINES, *ENTRIES])}.") from None
    with reading_ir(driver.get_input_name()):
        driver.run()
