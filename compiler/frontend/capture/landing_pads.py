"""Copies the code that an exception runs on its way out into closures, which a trace can run for any check.

    try:                     def __pad1__(): nonlocal n; n -= 1; raise
        y = x[ids]           with unwinder.landing(__pad1__):
    finally:                     try: y = x[ids]
        n -= 1                   finally: n -= 1

A pad raises to pass the exception on, and returns to stop it. capture/unwinding.py runs them.
"""

import ast
import pickle
from itertools import count

from tenfold.frontend.capture import liveness
from tenfold.frontend.capture.liveness import PAD, all_nodes, own_nodes
from tenfold.frontend.capture.rewrite import unwinder_call
from tenfold.frontend.capture.short_circuits import placed, spell_out_super

_WITH_BLOCKS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)


def add_landing_pads(tree: ast.AST) -> None:
    """To each function and class in `tree`, which has its hooks already."""
    nodes = all_nodes(tree)
    tries = {x for x in nodes if isinstance(x, (ast.Try, ast.TryStar))}
    for scope in reversed(nodes) if tries else ():
        if isinstance(scope, _WITH_BLOCKS) and not tries.isdisjoint(own_nodes(*scope.body)):
            _Pads(scope).generic_visit(scope)


class _OneScope(ast.NodeTransformer):
    def _leave(self, node: ast.AST) -> ast.AST:
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = visit_Lambda = _leave


class _Pads(_OneScope):
    def __init__(self, scope: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        self._scope, self._serials = scope, count(1)
        declarations = (x for x in own_nodes(*scope.body) if isinstance(x, ast.Global))
        self._globals = {name for x in declarations for name in x.names}

    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        self.generic_visit(node)
        if any(map(_raises, node.handlers)):
            handlers = [
                ast.ExceptHandler(x.type, x.name, x.body if _raises(x) else [ast.Return()])
                for x in node.handlers
            ]
            node.body = self._protected(node.body, [ast.Try([ast.Raise()], list(handlers), [], [])], node)
        return self._protected([node], [*node.finalbody, ast.Raise()], node) if node.finalbody else [node]

    def visit_TryStar(self, node: ast.TryStar) -> list[ast.stmt]:
        self.generic_visit(node)
        return self._protected([node], None, node)

    def _protected(
        self, block: list[ast.stmt], cleanup: list[ast.stmt] | None, at: ast.stmt
    ) -> list[ast.stmt]:
        def landing(pad: ast.expr, *first: ast.stmt) -> ast.stmt:
            return placed(ast.With([ast.withitem(unwinder_call("landing", at, pad))], [*first, *block]), at)

        if (
            cleanup is None
            or isinstance(self._scope, ast.ClassDef)
            or any(isinstance(x, _SUSPENDING) for x in own_nodes(*cleanup))
        ):
            return [landing(ast.Constant(None))]
        body = [_Detached().visit(x) for x in pickle.loads(pickle.dumps(cleanup))]
        spell_out_super(body, self._scope)
        assigned, name = liveness.bound(*body), f"{PAD}{next(self._serials)}__"
        declared = (ast.Global, self._globals), (ast.Nonlocal, assigned - self._globals)
        body[:0] = [declare(sorted(names)) for declare, names in declared if names]
        pad = ast.FunctionDef(name, ast.arguments([], [], None, [], [], None, []), body, [], None)
        # The name is gone again before the user's code runs.
        forget = ast.Delete([ast.Name(name, ast.Del())])
        return [ast.fix_missing_locations(placed(pad, at)), landing(ast.Name(name, ast.Load()), forget)]


class _Detached(_OneScope):
    """Makes a copy of some statements fit to be a function's body."""

    def __init__(self) -> None:
        self._loops = 0

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        self._loops += 1
        node.body = list(map(self.visit, node.body))
        self._loops -= 1
        node.orelse = list(map(self.visit, node.orelse))
        return node

    def visit_Break(self, node: ast.Break | ast.Continue) -> ast.AST:
        return node if self._loops else ast.copy_location(ast.Return(), node)

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.AST:
        return ast.copy_location(ast.Pass(), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)

    visit_While, visit_Continue, visit_Nonlocal = visit_For, visit_Break, visit_Global


def _raises(handler: ast.ExceptHandler) -> bool:
    return isinstance(handler.body[-1], ast.Raise)
