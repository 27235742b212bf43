"""Rewrites the expressions in which Python asks for a truth value, so that it may be a traced one.

An operand that may be skipped becomes a lambda: `a and b` is `flow.both(a, lambda: b)`.
"""

import ast
from typing import Any, TypeVar

from tenfold.frontend.capture.liveness import own_nodes
from tenfold.frontend.capture.rewrite import HOOKS
from tenfold.frontend.flow.heap import MARK
from tenfold.frontend.flow.sequences import MAKERS

N = TypeVar("N", bound=ast.AST)

# These mean something else inside a lambda. The user's lambdas are found again by their qualified names.
_ROOTED = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Lambda)
_MAKERS = {maker.__name__ for maker in MAKERS}


def placed(node: N, at: ast.AST) -> N:
    """A new node, on the first line of `at`. It has no columns, so a traceback underlines nothing."""
    if not hasattr(node, "lineno") and not isinstance(node, ast.expr_context):
        line = at.lineno  # type: ignore[attr-defined]
        vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
        for child in ast.iter_child_nodes(node):
            placed(child, at)
    return node


def flow(name: str, at: ast.AST, *arguments: ast.expr) -> ast.Call:
    """A call of that method of `Flow`."""
    owner = ast.Attribute(ast.Name(HOOKS, ast.Load()), "flow", ast.Load())
    return placed(ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), []), at)


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], ast.arg(MARK), [], [], None, [])


def hooked(node: ast.expr, name: str) -> ast.expr | None:
    """The operand, if `node` is a call of that hook."""
    match node:
        case ast.Call(ast.Attribute(ast.Name(owner), attribute), [operand]) if owner == HOOKS:
            return operand if attribute == name else None
    return None


def bare_callee(call: ast.Call) -> str | None:
    """The name of a function that is called without arguments."""
    return None if call.args else getattr(hooked(call.func, "callee"), "id", None)


def spell_out_super(block: list[ast.stmt], function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    """For code that moves into a closure, in whose frame `super()` would look for its arguments."""
    first = [*function.args.posonlyargs, *function.args.args][:1]
    for call in own_nodes(*block):
        if isinstance(call, ast.Call) and bare_callee(call) == "super" and first:
            call.args = [placed(ast.Name(x, ast.Load()), call) for x in ("__class__", first[0].arg)]


def _deferred(node: ast.expr, *names: str) -> ast.expr:
    return placed(ast.Lambda(parameters(*names), node), node)


def _can_defer(*nodes: ast.expr) -> bool:
    return not any(isinstance(inner, _ROOTED) for node in nodes for inner in ast.walk(node))


class Expressions(ast.NodeTransformer):
    """For the code of one function. It leaves the functions and classes that are defined there alone."""

    def _leave(self, node: ast.AST) -> ast.AST:
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = visit_match_case = _leave

    def test(self, node: ast.expr) -> ast.expr:
        """Where only the truth of `node` matters, its operands need no common type."""
        inner = hooked(node, "operand") or node
        if isinstance(inner, ast.BoolOp) and _can_defer(*inner.values[1:]):
            return self._short_circuit(inner, [flow("truth", x, self.test(x)) for x in inner.values])
        return self.visit(node)

    def _short_circuit(self, node: ast.BoolOp, operands: list[Any]) -> ast.expr:
        name, result = "both" if isinstance(node.op, ast.And) else "either", operands[-1]
        for operand in reversed(operands[:-1]):
            result = flow(name, node, operand, _deferred(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if not _can_defer(*node.values[1:]):
            return self.generic_visit(node)
        return self._short_circuit(node, list(map(self.visit, node.values)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        is_negation = isinstance(node.op, ast.Not)
        return flow("negation", node, self.test(node.operand)) if is_negation else self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not _can_defer(node.body, node.orelse):
            return self.generic_visit(node)
        choices = (_deferred(self.visit(x)) for x in (node.body, node.orelse))
        return flow("choose", node, self.test(node.test), *choices)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        can_defer = _can_defer(*node.comparators)
        self.generic_visit(node)
        operands = [node.left, *node.comparators]
        if isinstance(node.ops[0], ast.Is | ast.IsNot) and not any(type(x) is ast.Constant for x in operands):
            identified: list[ast.expr] = [flow("identified", x, x) for x in operands]
            node.left, *node.comparators = identified
        if len(node.ops) == 1 or not can_defer:
            return node
        links: list[ast.expr] = []
        for op, operand in zip(node.ops, node.comparators, strict=True):
            comparison = ast.Compare(ast.Name("left", ast.Load()), [op], [ast.Name("right", ast.Load())])
            links += [_deferred(placed(comparison, node), "left", "right"), _deferred(operand)]
        return flow("chain", node, node.left, *links)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match hooked(node.func, "callee"), node.args:
            case ast.Name("sum" | "any" | "all" as name), [ast.GeneratorExp(element, [clause])] if (
                not node.keywords and _is_plain(clause) and _can_defer(element, *clause.ifs)
            ):
                # The clause's variables become the parameters of lambdas.
                names = [x.id for x in ast.walk(clause.target) if isinstance(x, ast.Name)]
                parts = [self.visit(element), *map(self.test, clause.ifs)]
                arguments = [ast.Name(name, ast.Load()), self.iterable(clause.iter)]
                arguments += [ast.Constant(isinstance(clause.target, ast.Tuple))]
                return flow("reduction", node, *arguments, *(_deferred(x, *names) for x in parts))
        return self.generic_visit(node)

    def iterable(self, node: ast.expr) -> ast.expr:
        """A loop is shown the call that makes its iterable, which would itself need the trip count."""
        call = hooked(node, "operand") or node
        if not isinstance(call, ast.Call) or (maker := hooked(call.func, "callee")) is None:
            return self.visit(node)
        if getattr(maker, "attr" if isinstance(maker, ast.Attribute) else "id", None) not in _MAKERS:
            return self.visit(node)
        made = flow("iterable", call, self.visit(maker), *map(self.iterable, call.args))
        made.keywords = list(map(self.visit, call.keywords))
        return made

    def message(self, node: ast.expr) -> ast.expr:
        """The text of an exception may show values that only the program will know."""
        return flow("shown", node, self.visit(node))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.generic_visit(node)
        if isinstance(call := node.exc, ast.Call):
            call.args = [
                x if isinstance(x, ast.Starred | ast.Constant) else flow("shown", x, x) for x in call.args
            ]
        return node


def _is_plain(clause: ast.comprehension) -> bool:
    targets = clause.target.elts if isinstance(clause.target, ast.Tuple) else [clause.target]
    names = {x.id for x in targets if isinstance(x, ast.Name)}
    return len(names) == len(targets) and not clause.is_async
