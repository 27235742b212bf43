"""`TENFOLD_DEBUG`: 1 tells of each compilation, 2 adds its kernels, 3 its IR and 4 its generated code."""

import sys
import time
from collections.abc import Sequence

from tenfold.diagnostics import CompilationRecord, Subject
from tenfold.diagnostics.reasons import arguments
from tenfold.explain import terminal
from tenfold.explain.units import counted, duration
from tenfold.frontend.capture.host_target import HostCall


def report(entry: CompilationRecord, lowered: Subject, why: str) -> None:
    now, stream = time.perf_counter(), sys.stderr
    verb = "loaded" if lowered._compilation.from_disk else "compiled"
    source = "from the disk cache " * lowered._compilation.from_disk
    call = f"{terminal.styled(entry.name, 'bold', stream)}({arguments(lowered._specialisation.signature)})"
    times = f"in {duration(now - entry.began)}, {duration(entry.traced_at - entry.began)} of it tracing"
    print(f"tenfold: {verb} {call} {source}{times}: {terminal.styled(why, 'yellow', stream)}", file=stream)
    for reason in lowered._specialisation.sizes.reasons:
        print(f"tenfold: in {entry.name}, {reason}", file=stream)
    if entry.level >= 2:
        print(terminal.kernel_table(lowered._study(measure=True), stream), file=stream)
    stages = ["traced", "optimized", "kernels", "llvm" if lowered._is_for_cpu else "triton"]
    for stage in {3: stages[:-1], 4: stages}.get(entry.level, ()):
        print(
            f"// {entry.name}: {stage}\n{terminal.highlighted(lowered.ir(stage), stage, stream)}", file=stream
        )


def report_host_calls(name: str, calls: Sequence[HostCall]) -> None:
    """After the first call of a compilation."""
    for call in calls:
        cost = f"{counted(call.calls, 'call')} in {duration(call.seconds)}"
        place = f" on line {call.line.number}" if call.line else ""
        print(f"tenfold: in {name}, host call {call.label}{place}: {cost}", file=sys.stderr)
