"""`tenfold opt`: xDSL's optimizer driver, with Tenfold's dialects, passes and code generators."""

import argparse
import inspect
import runpy
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline, get_pass_option_infos
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, PassFailedException, VerifyException
from xdsl.xdsl_opt_main import xDSLOptMain

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import UndecidedError
from tenfold.dialects.text import new_context, to_text
from tenfold.explain.terminal import highlighted
from tenfold.passes import ENTRIES, PIPELINES, manager
from tenfold.passes.expansion_errors import TooLongError, TransformError
from tenfold.pipeline import compile_function
from tenfold.runtime.target import INSTRUCTION_SETS, Target, host
from tenfold.tools import CommandError
from tenfold.tools.ir_files import read_text, reading_ir
from tenfold.tools.user_code import users_errors

_CODE = {"llvm": "cpu", "asm": "cpu", "triton": "gpu", "ptx": "gpu"}
"""What `-t` can give besides IR, and the pipeline that must have run."""


class OptMain(xDSLOptMain):
    def register_all_dialects(self) -> None:
        self.ctx = new_context()

    def register_all_passes(self) -> None:
        for name in ENTRIES:
            self.register_pass(name, partial(manager.class_of, name))

    def register_all_targets(self) -> None:
        super().register_all_targets()
        # Only the names count: `output_resulting_program` generates the code.
        self.available_targets = dict.fromkeys(("mlir", *_CODE), self.available_targets["mlir"])

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.prog = "tenfold opt"
        super().register_all_arguments(arg_parser)
        add = arg_parser.add_argument
        add("--plugin", action="append", default=[], metavar="FILE.py", help="a file that defines passes")
        add("--list", action="store_true", help="print the pipelines and the passes, with their options")
        add("--cpu", choices=INSTRUCTION_SETS, help="schedule for a typical such CPU, and not for this one")
        add("--threads", type=int, help="block matrix products for so many threads")

    def setup_pipeline(self) -> None:
        for path in self.args.plugin:
            for kind in _passes_in(path):
                self.available_passes[kind.name] = lambda kind=kind: kind  # type: ignore[misc]
        steps = manager.flatten(str(spec) for spec in parse_pipeline(self.args.passes))
        self.args.passes = ",".join(map(str, steps))
        super().setup_pipeline()
        passes = tuple(manager.create(each, self._target) for each in self.pipeline.passes)
        self.pipeline = PassPipeline(passes, partial(_between, self.pipeline))

    @property
    def _target(self) -> Target:
        """With `--cpu` nothing depends on this machine, so that a test's output is the same anywhere."""
        target = host()
        if self.args.cpu:
            target = Target("x86_64-unknown-linux-gnu", *INSTRUCTION_SETS[self.args.cpu])
        return replace(target, threads=max(1, self.args.threads or target.threads))

    def get_input_stream(self) -> tuple[IO[bytes], str]:
        return BytesIO(read_text(self.args.input_file or "-").encode()), "mlir"

    def output_resulting_program(self, prog: ModuleOp) -> str:
        stage = self.args.target if self.args.target in _CODE else "traced"
        text = self._code(prog, stage) if stage in _CODE else super().output_resulting_program(prog)
        return text if self.args.output_file else highlighted(text, stage, sys.stdout)

    def _code(self, module: ModuleOp, stage: str) -> str:
        programs = [op for op in module.ops if isinstance(op, kernel.ProgramOp)]
        if len(programs) != 1:
            way_out = "it takes one at a time" if programs else f"run -p {_CODE[stage]} first"
            raise PassFailedException(f"-t {stage} found {len(programs)} of kernel.program: {way_out}")
        with users_errors():
            return compile_function(module, target=self._target).ir(stage)

    def apply_passes(self, prog: ModuleOp) -> None:
        if not self.args.disable_verify:
            _verify(prog)
        try:
            super().apply_passes(prog)
        except (TooLongError, TransformError, UndecidedError) as error:
            raise PassFailedException(str(error)) from None


def _between(
    pipeline: PassPipeline, previous: ModulePass | None, module: ModuleOp, following: ModulePass | None
) -> None:
    if pipeline.callback is not None:
        pipeline.callback(previous, module, following)
    if following is not None and following.name in ENTRIES:
        manager.require_lowered(module, following.name, ENTRIES[following.name].needs)


def _passes_in(path: str) -> list[type[ModulePass]]:
    with users_errors():
        names = runpy.run_path(path, run_name="plugin")
    kinds = (x for x in names.values() if isinstance(x, type) and issubclass(x, ModulePass))
    if not (found := [kind for kind in kinds if kind.__module__ == "plugin" and hasattr(kind, "name")]):
        raise CommandError(f"{path} defines no pass: a subclass of ModulePass that has a name")
    return found


def _listing(driver: OptMain) -> Iterator[str]:
    yield "Pipelines:"
    for name, steps in PIPELINES.items():
        yield _item(name, ", ".join(steps))
    yield "Passes:"
    for name, load in driver.available_passes.items():
        kind = load()
        options = (x for x in get_pass_option_infos(kind) if x.name != "target")
        written = " ".join(f"{x.name.replace('_', '-')}={x.default_value}" for x in options)
        summary = getattr(inspect.getmodule(kind), "__doc__", None) or kind.__doc__ or ""
        yield _item(f"{name}{{{written}}}" if written else name, summary.partition("\n\n")[0])


def _item(name: str, text: str) -> str:
    return "\n".join(
        [
            f"  {name}",
            *textwrap.wrap(
                text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6, break_on_hyphens=False
            ),
        ]
    )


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
    if driver.args.list:
        print(*_listing(driver), sep="\n")
        return
    with reading_ir(driver.get_input_name()):
        driver.run()
