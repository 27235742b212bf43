"""Cuts a recursive function into *segments*: from its start or from one of its own calls, to the next.

    def size(n):                       def __segment0__(n):
        if n < 0:                          if n < 0:
            return 0                           return machine.give(0)
        below = size(left[n])              return machine.descend(1, (n,), size, left[n])
        return below + 1               def __segment1__(n, __value1__):
                                           below = __value1__
                                           return machine.give(below + 1)

This is the conversion to continuation-passing style, with the continuations defunctionalised (Reynolds,
1972). recursion.py runs the segments in a loop. First each such call becomes a statement of its own, as in
A-normal form, and each `for` around one becomes a `while`, whose state is then in variables.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from itertools import count
from typing import Any

from tenfold.frontend.capture import liveness
from tenfold.frontend.capture.liveness import Targets, all_nodes, own_nodes
from tenfold.frontend.capture.rewrite import HOOKS

_MACHINE = "__machine__"
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.GeneratorExp


class CannotCut(Exception):
    """The function calls itself in a place that cannot be resumed, such as a `try`."""


def _parsed(template: str, at: ast.AST, **parts: Any) -> list[ast.stmt]:
    """The statements of a template, with each name or statement that is a keyword here replaced."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            if isinstance(part := parts.get(node.id, node), str):
                return ast.copy_location(ast.Name(part, node.ctx), node)
            return copy.deepcopy(part) if isinstance(node.ctx, ast.Load) else _as_target(part)

        def visit_Expr(self, node: ast.Expr) -> Any:
            is_block = isinstance(node.value, ast.Name) and isinstance(parts.get(node.value.id), list)
            return (
                parts[node.value.id] or ast.copy_location(ast.Pass(), node)  # type: ignore[attr-defined]
                if is_block
                else self.generic_visit(node)
            )

    module = ast.parse(template)
    for node in ast.walk(module):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=at.lineno, end_lineno=at.lineno, col_offset=-1, end_col_offset=-1)  # type: ignore[attr-defined]
    return Filler().visit(module).body


def _as_target(node: Any) -> Any:
    (node := copy.deepcopy(node)).ctx = ast.Store()
    return node


def _load(name: str, at: ast.AST) -> ast.Name:
    return ast.copy_location(ast.Name(name, ast.Load()), at)


class _NormalForm:
    def __init__(self, function: ast.FunctionDef, own: frozenset[str]) -> None:
        self._name, self._own, self._serials = function.name, own, count(1)
        self.sites: list[ast.Assign] = []

    def _is_call(self, node: ast.AST) -> bool:
        callee = getattr(node, "func", None)
        return getattr(callee, "attr" if isinstance(callee, ast.Attribute) else "id", None) == self._name

    def _has_call(self, node: ast.AST | None) -> bool:
        return node is not None and any(map(self._is_call, all_nodes(node)))

    def _new(self) -> str:
        return f"__value{next(self._serials)}__"

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [x for node in statements for x in (self._statement(node) if self._has_call(node) else [node])]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        before: list[ast.stmt] = []
        match node:
            case ast.AugAssign(target, op, value) if not self._has_call(target):
                old, (current := copy.deepcopy(target)).ctx = self._new(), ast.Load()
                before = _parsed("old = current", node, old=old, current=current)
                new = self._hoisted(value, before)
                before.append(ast.copy_location(ast.AugAssign(_as_target(_load(old, node)), op, new), node))
                return before + _parsed("target = old", node, target=target, old=old)
            case ast.Assign(value=value) | ast.Expr(value) | ast.Return(value) | ast.AnnAssign(value=value):
                node.value = self._hoisted(value, before)  # type: ignore[arg-type]
            case ast.If(test, body, orelse):
                node.test, node.body, node.orelse = (
                    self._hoisted(test, before),
                    self.block(body),
                    self.block(orelse),
                )
                return [*before, node]
            case ast.While(test, body, orelse) if not (orelse and self._has_call(test)):
                if self._has_call(test):
                    node.test = ast.copy_location(ast.Constant(True), test)
                    body = _parsed("if not test: break", node, test=test) + body
                node.body, node.orelse = self.block(body), self.block(orelse)
                return [node]
            case ast.For():
                return self.block(self._as_while(node))
        if self._has_call(node):
            raise CannotCut
        return [*before, node]

    def _as_while(self, node: ast.For) -> list[ast.stmt]:
        source, first = node.iter, "items = machine.items(source)"
        if (
            isinstance(source, ast.Call)
            and getattr(source.func, "id", None) == "range"
            and not source.keywords
        ):
            first, source = (
                "items = machine.span(*source)",
                ast.copy_location(ast.Tuple(source.args, ast.Load()), node),
            )
        elif isinstance(source, ast.Call):
            first = "items = list(source)"
        template = f"""{first}
position = 0
while position < machine.length(items):
    target = machine.item(items, position)
    position += 1
    body
else:
    orelse"""
        parts = {"items": self._new(), "position": self._new(), "machine": _MACHINE, "source": source}
        return _parsed(template, node, **parts, target=node.target, body=node.body, orelse=node.orelse)

    def _hoisted(self, node: ast.expr, before: list[ast.stmt]) -> ast.expr:
        """What stands for the expression after the statements that this adds."""
        if not self._has_call(node):
            return node
        value = self._new()
        if (statements := self._as_statements(node, value)) is not None:
            before += self.block(statements)
            return _load(value, node)
        places = list(_operands(node))
        last = max((n for n, (_, _, x) in enumerate(places) if self._has_call(x)), default=-1)
        for n, (owner, key, operand) in enumerate(places[: last + 1]):
            operand = self._hoisted(operand, before)
            is_stable = isinstance(operand, ast.Constant) or getattr(operand, "id", "") in self._own
            if n < last and not (is_stable or getattr(operand, "id", "").startswith("__value")):
                before += _parsed("early = operand", node, early=(early := self._new()), operand=operand)
                operand = _load(early, node)
            owner.__setitem__(key, operand) if isinstance(owner, list) else setattr(owner, key, operand)
        if not self._is_call(node):
            return node
        self.sites.append(site := ast.copy_location(ast.Assign([_as_target(_load(value, node))], node), node))
        before.append(site)
        return _load(value, node)

    def _as_statements(self, node: ast.expr, value: str) -> list[ast.stmt] | None:
        """For an expression that may skip or repeat its parts."""
        match node:
            case ast.IfExp(test, a, b):
                return _parsed("if test: value = a\nelse: value = b", node, test=test, a=a, b=b, value=value)
            case ast.BoolOp(op, [first, *rest]):
                others = ast.copy_location(ast.BoolOp(op, rest), node) if len(rest) > 1 else rest[0]
                template = f"value = first\nif {'not ' * isinstance(op, ast.Or)}value: value = others"
                return _parsed(template, node, value=value, first=first, others=others)
            case ast.Call(ast.Name("any" | "all" as name), [ast.GeneratorExp(generators=[_]) as source]):
                negation, found = "not " * (name == "all"), name == "any"
                step = f"if {negation}item:\n    value = {found}\n    break"
                return _parsed(f"value = {not found}", node, value=value) + self._loops(source, step, value)
            case ast.ListComp() | ast.GeneratorExp():
                return _parsed("value = []", node, value=value) + self._loops(
                    node, "value = value + [item]", value
                )
            case ast.Lambda() | ast.SetComp() | ast.DictComp() | ast.Compare(ops=[_, _, *_]):
                raise CannotCut
        return None

    def _loops(self, node: Any, step: str, value: str) -> list[ast.stmt]:
        targets = (
            x for clause in node.generators for x in ast.walk(clause.target) if isinstance(x, ast.Name)
        )
        names = {x.id: self._new() for x in targets}
        for name in (x for x in ast.walk(node) if isinstance(x, ast.Name)):
            name.id = names.get(name.id, name.id)
        body = _parsed(step, node, value=value, item=node.elt)
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = _parsed("if test:\n    body", node, test=test, body=body)
            body = _parsed("for x in xs:\n    body", node, x=clause.target, xs=clause.iter, body=body)
        return body


def _operands(node: ast.AST) -> Iterator[tuple[Any, Any, ast.expr]]:
    """In the order of their evaluation, each with where it is kept. A function is looked up late."""
    for field, child in ast.iter_fields(node):
        for key, each in enumerate(child) if isinstance(child, list) else [(field, child)]:
            if isinstance(each, ast.keyword | ast.Starred | ast.Slice) or (field, type(each)) == (
                "func",
                ast.Attribute,
            ):
                yield from (x for x in _operands(each) if field != "func" or not isinstance(x[2], ast.Name))
            elif isinstance(each, ast.expr) and (field, type(each)) != ("func", ast.Name):
                yield child if isinstance(child, list) else node, key, each


def _after(site: ast.stmt, block: list[ast.stmt]) -> list[ast.stmt] | None:
    """What remains of the block when the call has returned. None if the site is not in it."""
    for position, node in enumerate(block):
        if node is site:
            return block[position + 1 :]
        for part in (node.body, node.orelse) if isinstance(node, ast.If | ast.While) else ():
            if (rest := _after(site, part)) is not None:
                if isinstance(node, ast.While) and part is node.body:
                    # `continue` ends the one step, and only `break` skips the `else`.
                    rest = _parsed(
                        "for __once__ in (0,):\n    rest\nelse:\n    loop", node, rest=rest, loop=[node]
                    )
                return [*rest, *block[position + 1 :]]
    return None


def _up_to_a_call(block: list[ast.stmt], endings: dict[ast.stmt, ast.stmt]) -> list[ast.stmt]:
    """A copy, in which calls and returns end the segment."""
    statements: list[ast.stmt] = []
    for node in block:
        if node in endings:
            return [*statements, copy.deepcopy(endings[node])]
        if isinstance(node, ast.Return):
            value = node.value or ast.copy_location(ast.Constant(None), node)
            return statements + _parsed("return machine.give(value)", node, machine=_MACHINE, value=value)
        blocks = liveness.blocks_of(node)
        made = copy.deepcopy(node, {id(x): _up_to_a_call(x, endings) for x in blocks})
        statements.append(
            ast.copy_location(ast.Pass(), node) if isinstance(node, ast.Global | ast.Nonlocal) else made
        )
    return statements


def cut(function: ast.FunctionDef) -> None:
    """Gives it a body that defines the segments, and has a machine run them."""
    nodes, at = list(own_nodes(*function.body)), function.body[0]
    if any(isinstance(x, ast.Yield | ast.YieldFrom) for x in nodes):
        raise CannotCut
    declarations = [x for x in nodes if isinstance(x, ast.Global | ast.Nonlocal)]
    parameters = [x.arg for x in all_nodes(function.args) if isinstance(x, ast.arg)]
    outer = {name for x in declarations for name in x.names}
    normal = _NormalForm(function, liveness.bound(*function.body).union(parameters) - outer)
    doubtful, body = liveness.possibly_unbound(copy.deepcopy(function)) - outer, normal.block(function.body)
    body += _parsed("return", function.body[-1])
    own = liveness.bound(*body).union(parameters) - outer

    starts, endings = [(parameters, body)], dict[ast.stmt, ast.stmt]()
    for number, site in enumerate(normal.sites, 1):
        rest, value, call = _after(site, body), site.targets[0].id, site.value  # type: ignore[attr-defined]
        assert rest is not None and isinstance(call, ast.Call)
        live = sorted(liveness.live_before(rest, frozenset(), Targets(frozenset())) & own - {value})
        ending: Any = _parsed(
            f"return {_MACHINE}.descend({number}, ({''.join(f'{x}, ' for x in live)}))", site
        )[0]
        ending.value.args += call.func, *call.args
        ending.value.keywords, endings[site] = call.keywords, ending
        starts.append(([*live, value], rest))
        # A frame saves whatever may be read, and so needs a value for it.
        body[:0] = (x for name in doubtful.intersection(live) for x in _parsed(f"{name} = None", at))

    function.body = []
    for number, (names, block) in enumerate(starts):
        statements = [*copy.deepcopy(declarations), *_up_to_a_call(block, endings)]
        template = f"def __segment{number}__({', '.join([_MACHINE, *names])}):\n    statements"
        function.body += _parsed(template, at, statements=statements)
    segments = "".join(f"__segment{n}__, " for n in range(len(starts)))
    named = "".join(f"{name!r}: {name}, " for name in parameters)
    function.body += _parsed(f"return {HOOKS}.recursions.run(({segments}), {{{named}}})", at)
