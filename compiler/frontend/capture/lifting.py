"""Turns the blocks of a function's loops and branches into closures, which can be run again or not at all.

    if x > 0:              def then(): nonlocal y; y = x; return flow.jump(BREAK)
        y = x              def rest(): nonlocal y; y = y + 1
        break              return flow.branch(site, x > 0, then, None, rest)
    y = y + 1

A closure returns None if control falls off its end, and otherwise an `Exit`. So a statement that may jump
takes the rest of its block along. Every line keeps its number.
"""

import ast
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any

from tenfold.frontend.capture import liveness
from tenfold.frontend.capture.landing_pads import add_landing_pads
from tenfold.frontend.capture.liveness import Targets, all_nodes, own_nodes
from tenfold.frontend.capture.short_circuits import (
    Expressions,
    bare_callee,
    flow,
    parameters,
    placed,
    spell_out_super,
)
from tenfold.frontend.flow.heap import MARK
from tenfold.frontend.flow.paths import CompoundStatement, Jump, Names

_LOOPS = (ast.For, ast.While)
_FLOW = (
    *_LOOPS,
    ast.If,
    ast.Assert,
    ast.Raise,
    ast.BoolOp,
    ast.Not,
    ast.IfExp,
    ast.Compare,
    *(ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp, ast.Try, ast.Call),
)
"""A function without any of these stays as it is."""
_FRAME_READERS = ("locals", "vars", "dir")
_ITEM = "__item__"
_CLOSURE_NAME = re.compile(r"__flow\d+__\.<locals>\.")


def lift(tree: ast.AST) -> None:
    """Rewrite each function in `tree`, which has its hooks already."""
    add_landing_pads(tree)
    nodes = all_nodes(tree)
    # The rewriting that follows hides which variables are which function's.
    doubtful = [(x, liveness.possibly_unbound(x)) for x in nodes if isinstance(x, ast.FunctionDef)]
    # An inner function comes after the one around it, which reads the variables that it mentions.
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and _has_flow(node) and _can_lift(node):
            _Function(node).lift()
    for owner in (tree, *(node for node in nodes if isinstance(node, ast.ClassDef))):
        for node in own_nodes(*getattr(owner, "body", ())):
            if isinstance(node, ast.Lambda):
                node.body = Expressions().visit(node.body)
    for function, names in doubtful:
        if names:
            _CheckedLoads(names).generic_visit(function)


class _CheckedLoads(ast.NodeTransformer):
    """A variable that is unbound on some paths has a variant, which must not be passed on as it is."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_doubtful = node.id in self._names and isinstance(node.ctx, ast.Load)
        return flow("bound", node, node, ast.Constant(node.id)) if is_doubtful else node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.body = list(map(self.visit, node.body))
        return node


def disguised(code: CodeType, owner: str = "<module>") -> CodeType:
    """Lifted code goes by its owner's name in tracebacks, and leaves no mark on the names of others."""

    def restored(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return disguised(constant, name)
        return _CLOSURE_NAME.sub("", constant) if isinstance(constant, str) else constant

    is_lifted = MARK in code.co_varnames
    name = owner if is_lifted else code.co_name
    qualified = f"<part of {owner}>" if is_lifted else restored(code.co_qualname)
    return code.replace(co_name=name, co_qualname=qualified, co_consts=tuple(map(restored, code.co_consts)))


def _has_flow(function: ast.FunctionDef) -> bool:
    return any(isinstance(node, _FLOW) for node in all_nodes(function))


def _can_lift(function: ast.FunctionDef) -> bool:
    for node in own_nodes(*function.body):
        match node:
            case ast.Yield() | ast.YieldFrom() | ast.TryStar():
                return False
            case ast.Call() if bare_callee(node) in _FRAME_READERS:
                return False
            case ast.Try() if any(
                _jumps(*node.finalbody, *(node.body if node.orelse and not _may_resume(node) else ()))
            ):
                return False
            case ast.If() | ast.For() | ast.While() if _reorders_lambdas(node):
                return False
    return True


def _may_resume(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Try)
        and any(not isinstance(x.body[-1], ast.Raise) for x in node.handlers)
        and _is_users(node)
    )


def _is_users(node: ast.Try) -> bool:
    """A landing pad has one of its own, which only raises."""
    return isinstance(node.body[-1], ast.With)


def _protected_body(node: ast.Try) -> list[ast.stmt]:
    """Without what rewrite.py and landing_pads.py have put around it for a function that is not lifted."""
    outer: Any = node.body[-1]
    return (outer.body[-1] if len(node.body) > 1 else outer).body


def _reorders_lambdas(node: ast.If | ast.For | ast.While) -> bool:
    """Lambdas that share a line are told apart by their order."""
    header = node.iter if isinstance(node, ast.For) else node.test
    lines = {x.lineno for x in all_nodes(header) if isinstance(x, ast.Lambda)}
    return node.body[0].lineno in lines


def _jumps(*statements: ast.stmt) -> Iterator[ast.stmt]:
    """The statements that leave these."""
    for statement in statements:
        if isinstance(statement, ast.Return | ast.Break | ast.Continue):
            yield statement
        elif isinstance(statement, _LOOPS):
            yield from (x for x in _jumps(*statement.body) if isinstance(x, ast.Return))
            yield from _jumps(*statement.orelse)
        else:
            yield from _jumps(*(x for block in liveness.blocks_of(statement) for x in block))


class _Function:
    def __init__(self, node: ast.FunctionDef) -> None:
        self._node, self._expressions, self._closures = node, Expressions(), 0
        nodes = list(own_nodes(*node.body))
        self._globals = frozenset(name for x in nodes if isinstance(x, ast.Global) for name in x.names)
        self._nonlocals = frozenset(name for x in nodes if isinstance(x, ast.Nonlocal) for name in x.names)
        self._locals = liveness.bound(*node.body) - self._globals - self._nonlocals
        compound: list[Any] = [x for x in nodes if isinstance(x, (ast.If, *_LOOPS)) or _may_resume(x)]
        self._returns_exits = any(isinstance(x, ast.Return) for x in _jumps(*compound))
        spell_out_super(node.body, node)

    def lift(self) -> None:
        node, first = self._node, self._node.body[0]
        head: list[ast.stmt] = [node.body.pop(0)] if ast.get_docstring(node, clean=False) is not None else []
        head += self._declarations(self._nonlocals)
        # An annotation makes a variable local, although only closures assign it.
        head += [
            ast.AnnAssign(ast.Name(x, ast.Store()), ast.Constant(0), None, 1) for x in sorted(self._locals)
        ]
        targets, nothing = Targets(liveness.captured(*node.body)), frozenset[str]()
        if self._returns_exits:
            whole = self._closure(
                head, [*node.body, placed(ast.Return(None), node.body[-1])], nothing, targets
            )
            body: list[ast.stmt] = [ast.Return(flow("result", first, whole))]
        else:
            body = self._block(node.body, nothing, targets)
        node.body = [placed(x, first) for x in (*head, *body)]

    def _declarations(self, nonlocals: Names) -> list[ast.stmt]:
        declared = (ast.Global, self._globals), (ast.Nonlocal, nonlocals)
        return [declare(sorted(names)) for declare, names in declared if names]

    def _closure(
        self, into: list[ast.stmt], block: list[ast.stmt], live: Names, targets: Targets, *names: str
    ) -> ast.expr:
        """Define `block` as a function in `into`, and give its name."""
        if not block:
            return ast.Constant(None)
        assigned = liveness.bound(*block)
        return self._define(into, self._block(block, live, targets), assigned, block[0], *names)

    def _define(
        self, into: list[ast.stmt], body: list[ast.stmt], assigned: Names, at: ast.AST, *names: str
    ) -> ast.expr:
        self._closures += 1
        name = f"__flow{self._closures}__"
        body = [*self._declarations(assigned - self._globals), *body]
        into.append(placed(ast.FunctionDef(name, parameters(*names), body, [], None), at))
        return ast.Name(name, ast.Load())

    def _escapes(self, statement: ast.stmt) -> bool:
        return any(self._returns_exits or not isinstance(x, ast.Return) for x in _jumps(statement))

    def _block(self, block: list[ast.stmt], end: Names, targets: Targets) -> list[ast.stmt]:
        cut = next((k + 1 for k, statement in enumerate(block) if self._escapes(statement)), len(block))
        rest, after = block[cut:], liveness.live_before(block[cut:], end, targets)
        lifted: list[list[ast.stmt]] = []
        for statement in reversed(block[:cut]):
            before = liveness.live_before([statement], after, targets)
            lifted.append(
                [placed(x, statement) for x in self._statement(statement, rest, after, end, targets)]
            )
            rest, after = [], before
        return [statement for statements in reversed(lifted) for statement in statements]

    def _statement(
        self, node: ast.stmt, rest: list[ast.stmt], after: Names, end: Names, targets: Targets
    ) -> list[ast.stmt]:
        match node:
            case ast.Break() | ast.Continue():
                jump = Jump.BREAK if isinstance(node, ast.Break) else Jump.CONTINUE
                return [ast.Return(flow("jump", node, ast.Constant(int(jump))))]
            case ast.Return() if self._returns_exits:
                value = self._expressions.visit(node.value or ast.Constant(None))
                return [ast.Return(flow("jump", node, ast.Constant(int(Jump.RETURN)), value))]
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
                return [ast.Pass()]
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return [ast.Assign([target], self._expressions.visit(value))]
            case ast.Assert():
                return [ast.If(ast.Name("__debug__", ast.Load()), self._assertion(node), [])]
            case ast.If() | ast.For() | ast.While():
                return self._compound(node, rest, after, end, targets)
            case ast.Try() if _may_resume(node):
                return self._attempt(node, rest, after, end, targets)
        if not liveness.blocks_of(node):
            return [self._expressions.visit(node)]
        escapes, assigned = self._escapes(node), liveness.bound(node)
        inner = liveness.shielded(node, after, targets)
        for item in getattr(node, "items", ()):
            self._expressions.visit(item)
        for block in liveness.blocks_of(node):
            block[:] = self._block(block, after, inner)
        if not escapes or not rest:
            return [node]
        lifted: list[ast.stmt] = []
        closures = self._define(lifted, [node], assigned, node), self._closure(lifted, rest, end, targets)
        return [*lifted, ast.Return(flow("sequence", node, self._site(node, after, end, targets), *closures))]

    def _attempt(
        self, node: ast.Try, rest: list[ast.stmt], after: Names, end: Names, targets: Targets
    ) -> list[ast.stmt]:
        lifted: list[ast.stmt] = []
        escapes, inner = self._escapes(node), liveness.shielded(node, after, targets)
        site, body = self._site(node, after, end, targets), _protected_body(node)
        handled = [x.type or ast.Name("BaseException", ast.Load()) for x in node.handlers]
        catching = ast.Try([ast.Raise(ast.Name(_ITEM, ast.Load()))], node.handlers, [], [])
        assigned = liveness.bound(catching)
        for handler in node.handlers:
            handler.body = self._block(handler.body, after, targets)
        closures = (
            self._closure(lifted, body, after | liveness.used(*node.orelse), inner),
            self._define(lifted, [placed(catching, node)], assigned, node, _ITEM),
            self._closure(lifted, node.orelse, after, targets),
            self._closure(lifted, rest, end, targets),
        )
        call = flow("attempt", node, site, ast.Tuple(handled, ast.Load()), *closures)
        return [*lifted, ast.Return(call) if escapes else ast.Expr(call)]

    def _assertion(self, node: ast.Assert) -> list[ast.stmt]:
        lifted: list[ast.stmt] = []
        message = node.msg and self._expressions.message(node.msg)
        assigned = liveness.bound(*filter(None, [message]))
        failure = self._define(lifted, [ast.Assert(ast.Constant(False), message)], assigned, node)
        return [*lifted, ast.Expr(flow("require", node, self._expressions.test(node.test), failure))]

    def _compound(
        self,
        node: ast.If | ast.For | ast.While,
        rest: list[ast.stmt],
        after: Names,
        end: Names,
        targets: Targets,
    ) -> list[ast.stmt]:
        lifted: list[ast.stmt] = []
        escapes = self._escapes(node)
        if isinstance(node, ast.If):
            name, site = "branch", self._site(node, after, end, targets)
            arguments = [self._expressions.test(node.test), self._closure(lifted, node.body, after, targets)]
        else:
            head = liveness.live_at_head(node, after, targets)
            body = liveness.live_in_body(node, head, after, targets)
            site, inner = self._site(node, after, end, targets, head, body), targets.inside(head, after)
            if isinstance(node, ast.For):
                start = placed(ast.Assign([node.target], ast.Name(_ITEM, ast.Load())), node)
                name, arguments = "for_loop", [self._expressions.iterable(node.iter)]
                arguments.append(self._closure(lifted, [start, *node.body], head, inner, _ITEM))
            else:
                assigned, test = liveness.bound(node.test), ast.Return(self._expressions.test(node.test))
                name, arguments = "while_loop", [self._define(lifted, [test], assigned, node)]
                if isinstance(node.test, ast.Constant) and node.test.value:
                    arguments = [ast.Constant(None)]
                arguments.append(self._closure(lifted, node.body, head, inner))
        arguments.append(self._closure(lifted, node.orelse, after, targets))
        call = flow(name, node, site, *arguments, self._closure(lifted, rest, end, targets))
        return [*lifted, ast.Return(call) if escapes else ast.Expr(call)]

    def _site(self, node: ast.stmt, after: Names, end: Names, targets: Targets, *in_loop: Names) -> ast.expr:
        places = (after, end, targets.continuing, targets.breaking, frozenset[str](), *in_loop)
        dead: list[Any] = [self._locals - x - targets.always for x in places]
        site = CompoundStatement(liveness.bound(node) & self._locals, *dead)
        constant: Any = tuple(site)
        return ast.Constant(constant)
