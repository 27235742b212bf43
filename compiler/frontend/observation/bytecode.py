"""What the instructions of a code object do with names that lead out of its frame.

Only a few short patterns are recognised. Any other load counts as a read of the whole object, so bytecode
that a later Python spells differently is guarded more, and never less.
"""

import dis
import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple


class LookupScope(Enum):
    """Where a name is looked up."""

    LOCAL = auto()
    CELL = auto()
    GLOBAL = auto()
    ATTRIBUTE = auto()
    MODULE = auto()


class NameUse(Enum):
    READ = auto()
    STORE = auto()
    UPDATE = auto()
    """As in `calls += 1` and `log.append(x)`: the old value goes nowhere but into the new one."""


WHOLE = object()
"""The `key` of an access to more than one constant entry."""


class AttributeChain(NamedTuple):
    """An expression like `self.config.rate`."""

    space: LookupScope
    name: str
    attributes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class NameAccess:
    space: LookupScope
    name: str
    use: NameUse
    key: Any = WHOLE
    """As in `options["rate"]`."""
    owner: AttributeChain | None = None
    """Of an attribute, if it is that simple."""
    rebinds: bool = False
    """The name itself is assigned, and not an entry of what it holds."""


@dataclass(frozen=True, eq=False)
class Reflection:
    """Any attribute of `subject` may be read, as by `getattr` or `vars`. None stands for any object."""

    subject: AttributeChain | None


_SPACES = {
    "DEREF": LookupScope.CELL,
    "CLASSDEREF": LookupScope.CELL,
    "FROM_DICT_OR_DEREF": LookupScope.CELL,
    "GLOBAL": LookupScope.GLOBAL,
    "NAME": LookupScope.GLOBAL,
    "FROM_DICT_OR_GLOBALS": LookupScope.GLOBAL,
    "ATTR": LookupScope.ATTRIBUTE,
    "METHOD": LookupScope.ATTRIBUTE,
    "SUPER_ATTR": LookupScope.ATTRIBUTE,
}
_PADDING = ("EXTENDED_ARG", "NOP", "PUSH_NULL", "PRECALL")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_CONTAINER_METHODS = {
    "append": NameUse.UPDATE,
    "extend": NameUse.UPDATE,
    "add": NameUse.UPDATE,
    "clear": NameUse.STORE,
}
_REFLECTING = ("getattr", "hasattr", "vars", "dir")
_REFLECTING_ON_ANYTHING = ("attrgetter", "methodcaller", "__getattribute__", "globals", "eval", "getmembers")


@lru_cache(maxsize=8192)
def names_in(code: CodeType) -> frozenset[str]:
    """All that it may look up: `getattr` and `str.format` find names in strings."""
    constants = [y for x in code.co_consts for y in (x if type(x) is tuple else (x,))]
    texts = [x for x in constants if type(x) is str]
    fields = (name for text in texts for name in re.findall(r"\.(\w+)(?=[^{}\s]*[}:!])", text))
    return frozenset((*code.co_names, *filter(str.isidentifier, texts), *fields))


@lru_cache(maxsize=8192)
def globals_of(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Those that it may load, and those that it stores."""
    stores = dis.opmap["STORE_GLOBAL"] in code.co_code[::2]
    stored = (x.argval for x in (dis.get_instructions(code) if stores else ()) if x.opname == "STORE_GLOBAL")
    return frozenset(code.co_names), frozenset(stored)


def accesses(code: CodeType) -> dict[int, list[NameAccess | Reflection]]:
    """By the offset at which a frame reports the instruction."""
    return _Listing(code).accesses()


class _Listing:
    def __init__(self, code: CodeType) -> None:
        self._steps: list[dis.Instruction] = []
        self._offsets: list[list[int]] = []
        """Python reports an instruction at its own offset, or at that of its prefix."""
        self._joins: set[int] = set()
        prefixes: list[int] = []
        for step in dis.get_instructions(code):
            if step.is_jump_target:
                self._joins.add(len(self._steps))
            if step.opname not in _PADDING:
                self._steps.append(step)
                self._offsets.append([*prefixes, step.offset])
            prefixes = [*prefixes, step.offset] if step.opname == "EXTENDED_ARG" else []
        # The load and the store of `x += 1` have one place in the source.
        self._loads = {_span(x) for x in self._steps if x.opname.startswith("LOAD") or _is_subscript(x)}
        self._stores = {_span(x) for x in self._steps if x.opname.startswith("STORE")} - {None}
        entry_stores = (_span(x) for x in self._steps if x.opname in ("STORE_SUBSCR", "STORE_SLICE"))
        self._entry_stores = {span[:2]: span for span in entry_stores if span}

    def accesses(self) -> dict[int, list[NameAccess | Reflection]]:
        found: dict[int, list[NameAccess | Reflection]] = {}
        for index, offsets in enumerate(self._offsets):
            if events := [x for x in (self._access(index), self._reflection(index)) if x]:
                found |= dict.fromkeys(offsets, events)
        return found

    def _access(self, index: int) -> NameAccess | None:
        step = self._steps[index]
        if step.opname in ("IMPORT_NAME", "IMPORT_FROM"):
            return NameAccess(
                LookupScope.MODULE if step.opname == "IMPORT_NAME" else LookupScope.ATTRIBUTE,
                step.argval,
                NameUse.READ,
            )
        action, _, where = step.opname.partition("_")
        if action not in ("LOAD", "STORE") or where not in _SPACES or step.opname == "STORE_NAME":
            return None
        space, span = _SPACES[where], _span(step)
        owner = self._path_before(index) if where in ("ATTR", "METHOD") else None
        if action == "STORE":
            is_update = span is not None and span in self._loads
            return (
                None
                if is_update
                else NameAccess(space, step.argval, NameUse.STORE, owner=owner, rebinds=True)
            )
        if span in self._stores:
            return NameAccess(space, step.argval, NameUse.UPDATE, owner=owner, rebinds=True)
        return NameAccess(space, step.argval, *self._use_of_contents(index), owner)

    def _use_of_contents(self, index: int) -> tuple[NameUse, Any]:
        following, span = self._steps[index + 1 : index + 3], _span(self._steps[index])
        if len(following) < 2:
            return NameUse.READ, WHOLE
        first, second = following
        has_key = first.opname in _CONSTANTS and type(first.argval) in (str, int)
        if span and (store := self._entry_stores.get(span[:2])):
            is_direct = not _is_attribute(first) and not (has_key and _is_subscript(second))
            use = NameUse.STORE if is_direct and store not in self._loads else NameUse.UPDATE
            is_keyed = has_key and (second.opname in ("STORE_SUBSCR", "COPY") or _is_subscript(second))
            return use, first.argval if is_keyed else WHOLE
        if _is_attribute(first) and first.argval in _CONTAINER_METHODS:
            return _CONTAINER_METHODS[first.argval], WHOLE
        return NameUse.READ, first.argval if has_key and _is_subscript(second) else WHOLE

    def _reflection(self, index: int) -> NameAccess | Reflection | None:
        step = self._steps[index]
        if step.opname == "MATCH_CLASS" and step.arg:
            return Reflection(None)
        if _is_attribute(step) and step.argval == "__dict__":
            return Reflection(self._path_before(index))
        if not (_is_attribute(step) or step.opname == "LOAD_GLOBAL"):
            return None
        if step.argval in _REFLECTING_ON_ANYTHING and not (_is_attribute(step) and step.argval == "eval"):
            return Reflection(None)
        if step.opname != "LOAD_GLOBAL" or step.argval not in _REFLECTING:
            return None
        return self._reflection_by_call(index)

    def _reflection_by_call(self, callee: int) -> NameAccess | Reflection:
        """Tells the arguments apart by where their instructions begin in the source."""
        starts = [(_span(step) or ())[:2] for step in self._steps[callee:]]
        call = next((n for n in range(1, len(starts)) if starts[n] <= starts[0]), 0)
        is_straight = not any("JUMP" in step.opname for step in self._steps[callee : callee + call])
        if call < 2 or self._steps[callee + call].opname != "CALL" or not is_straight:
            return Reflection(None)
        first = min(starts[1:call])
        second = 1 + max(n for n in range(1, call) if starts[n] == first)
        name, last = self._steps[callee + second], self._steps[callee + second - 1]
        is_alone = all(x > starts[second] for x in starts[second + 1 : call])
        if name.opname == "LOAD_CONST" and is_alone and type(last.argval) is not tuple:
            return NameAccess(
                LookupScope.ATTRIBUTE, name.argval, NameUse.READ, owner=self._path_before(callee + second)
            )
        if "LOAD_FAST" in last.opname and type(last.argval) is tuple:
            # One instruction loads two variables.
            return Reflection(AttributeChain(LookupScope.LOCAL, last.argval[0]))
        return Reflection(self._path_before(callee + second))

    def _path_before(self, index: int) -> AttributeChain | None:
        """The expression whose value the instruction at `index` finds on top of the stack."""
        if not index or index in self._joins:
            return None
        step = self._steps[index - 1]
        if step.opname == "COPY" and step.arg == 1:
            return self._path_before(index - 1)
        if step.opname == "LOAD_ATTR":
            path = self._path_before(index - 1)
            return path and path._replace(attributes=(*path.attributes, step.argval))
        if "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
            return AttributeChain(
                LookupScope.LOCAL, step.argval[-1] if type(step.argval) is tuple else step.argval
            )
        return AttributeChain(LookupScope.GLOBAL, step.argval) if step.opname == "LOAD_GLOBAL" else None


def _span(step: dis.Instruction) -> tuple[Any, ...] | None:
    """Where its expression begins and ends."""
    at = step.positions
    if at is None or at.col_offset is None:
        return None
    return at.lineno, at.col_offset, at.end_lineno, at.end_col_offset


def _is_attribute(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD")


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname in ("BINARY_SUBSCR", "BINARY_SLICE") or (step.opname, step.argrepr) == (
        "BINARY_OP",
        "[]",
    )
