"""Write the API reference, `docs/api/`, from the signatures and docstrings of the public modules."""

import inspect
import re
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np

import tenfold

FOLDER = Path(__file__).parent / "api"
_NOTE = "<!-- Written by `make reference`. Change the docstrings, not this page. -->"


def public_modules(module: ModuleType = tenfold) -> Iterator[ModuleType]:
    yield module
    for name in dir(module) if module is tenfold else module.__all__:
        if _is_submodule(found := getattr(module, name), module) and not name.startswith("_"):
            yield from public_modules(found)


def _is_submodule(found: Any, module: ModuleType) -> bool:
    return isinstance(found, ModuleType) and found.__name__.startswith(f"{module.__name__}.")


class _Text(str):
    __repr__ = str.__str__


def _default(value: Any) -> Any:
    """Without the addresses and private names that a `repr` may show."""
    if isinstance(value, Enum) or type(value) is object:
        return _Text("...")
    return _Text(value.__name__) if callable(value) and value is not inspect.Parameter.empty else value


def _call(name: str, function: Any, *, is_method: bool = False) -> str:
    try:
        parameters = list(inspect.signature(function).parameters.values())[is_method:]
    except (TypeError, ValueError):
        return name
    plain = [each.replace(annotation=each.empty, default=_default(each.default)) for each in parameters]
    return f"{name}{inspect.Signature(plain)}"


def _is_ours(found: Any) -> bool:
    return (getattr(found, "__module__", None) or "").partition(".")[0] == "tenfold"


def _prose(found: Any) -> str:
    """A docstring as Markdown. One that Python has made up from the fields of a class says nothing."""
    text = inspect.cleandoc(found.__doc__ or "")
    if text.startswith(f"{getattr(found, '__name__', '')}("):
        return ""
    text = re.sub(r"^(Args|Returns|Attributes):\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^    (\*{0,2}\w+(?:, \w+)*): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ {8}(?=\S)", "  ", text, flags=re.MULTILINE)


def _members(cls: type) -> Iterator[str]:
    """A line for each member with a docstring, and one for the others and for those that NumPy documents."""
    members = {name: x for base in cls.__mro__[::-1] if _is_ours(base) for name, x in vars(base).items()}
    others = []
    for name, member in sorted(item for item in members.items() if not item[0].startswith("_")):
        function = member.fget if isinstance(member, property) else member
        if (cls is tenfold.Tensor and hasattr(np.ndarray, name)) or not inspect.isfunction(function):
            others.append(f"`{name}`")
            continue
        call = _call(name, function, is_method=True) if function is member else name
        if text := " ".join(_prose(function).split()):
            yield f"- `{call}`: {text}"
        else:
            others.append(f"`{name if '**' in call else call}`")
    if others:
        yield f"- {', '.join(others)}"


def _entry(name: str, found: Any) -> str:
    call, members = _call(name, found), ""
    if isinstance(found, type) and {tenfold.extend.Tracer, Protocol}.intersection(found.__mro__):
        # Only the compiler makes these, and a tracer's members are those of what it stands for.
        call, members = "", "" if issubclass(found, tenfold.extend.Tracer) else "\n".join(_members(found))
    elif isinstance(found, type):
        call = _call(name, found.__init__, is_method=True) if _is_ours(found.__init__) else call
        members = "\n".join(_members(found))
    return "\n\n".join(
        filter(
            None, [f"## `{name}`", call and f"`{call}`", _prose(found), members and f"Members:\n\n{members}"]
        )
    )


def _page(module: ModuleType) -> str:
    """NumPy documents the functions that stand in for its own, so those get a line each."""
    stands_in = module.__name__.startswith("tenfold.numpy")
    entries, plain = [], []
    for name in sorted(module.__all__):
        found = getattr(module, name)
        if _is_submodule(found, module):
            continue
        if not (_is_ours(found) and (inspect.isfunction(found) or inspect.isclass(found))):
            plain.append(f"`{name}`")
        elif not stands_in:
            entries.append(_entry(name, found))
        elif isinstance(vars(np).get(name), np.ufunc):
            plain.append(f"`{name}`")
        else:
            entries.append(f"- `{_call(name, found)}` {' '.join(_prose(found).split())}".rstrip())
    if stands_in:
        entries = ["## Functions", "\n".join(entries)]
    if plain:
        entries += ["## Ufuncs, types and other names" if stands_in else "## Other names", ", ".join(plain)]
    return "\n\n".join([f"# `{module.__name__}`", _NOTE, _prose(module), *entries]) + "\n"


def pages() -> dict[str, str]:
    """The text of each file."""
    modules = list(public_modules())
    rows = [f"| [`{x.__name__}`]({x.__name__}.md) | {_prose(x).splitlines()[0]} |" for x in modules]
    index = "\n".join(["# API reference", "", _NOTE, "", "| Module | Holds |", "|---|---|", *rows, ""])
    return {"README.md": index} | {f"{module.__name__}.md": _page(module) for module in modules}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for file, page in pages().items():
        (FOLDER / file).write_text(page, encoding="utf-8")
