"""Cuts an LLVM module into parts that compile side by side, and link together again.

Each function is defined in one part and declared in the others. Constants, and the functions that are always
inlined, are copied into each part that uses them.
"""

import re
from collections.abc import Iterator
from functools import cache

from llvmlite import ir

_CHARACTERS_OF_A_PART = 50_000
"""LLVM takes some 20 ms for so much, and 2 ms to start on a part."""
_REFERENCE = re.compile(r'@"([^"]+)"')


def parts_of(module: ir.Module) -> Iterator[tuple[str, bool]]:
    """The text of each part, and whether it is the last. The next is not printed until it is asked for."""
    printed = cache(lambda name: str(module.globals[name]))
    metadata = "\n".join(map(str, module.metadata))
    names, length = [], 0
    functions = [x.name for x in module.functions if _has_one_home(x)]
    for name in functions:
        names.append(name)
        length += len(printed(name))
        if length < _CHARACTERS_OF_A_PART and name != functions[-1]:
            continue
        texts = {own: printed(own).replace("define internal", "define hidden", 1) for own in names}
        pending = list(texts.values())
        while pending:
            for used in _REFERENCE.findall(pending.pop()):
                if used not in texts:
                    value = module.globals[used]
                    texts[used] = _declaration(value) if _has_one_home(value) else printed(used)
                    pending.append(texts[used])
        yield "\n".join([*texts.values(), metadata]), name == functions[-1]
        names, length = [], 0


def _has_one_home(value: ir.GlobalValue) -> bool:
    return isinstance(value, ir.Function) and bool(value.blocks) and "alwaysinline" not in value.attributes


def _declaration(function: ir.Function) -> str:
    arguments = ", ".join(str(x.type) for x in function.args)
    return f"declare hidden {function.return_value.type} {function.get_reference()}({arguments}) nounwind"
