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
_EMIT = "__emit__"
_CONSUMERS = frozenset((
    "all", "any", "Counter", "deque", "dict", "list", "max", "min", "OrderedDict", "set", "sorted",
    "sum", "tuple",
))  # fmt: skip
_MAKERS = {maker.__name__ for maker in MAKERS} | {"prange", "tqdm", "trange"}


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
        function = hooked(node.func, "callee")
        if function is None or not node.args or _last_name(function) not in _CONSUMERS:
            return self.generic_visit(node)
        source: Any = node.args[0]
        if isinstance(source, ast.GeneratorExp) and _is_plain(source):
            source = self._comprehension(source, source.elt)
        elif _maker_of(source) is not None:
            source = self.iterable(source)
        else:
            return self.generic_visit(node)
        made = flow("consume", node, self.visit(function), source, *map(self.visit, node.args[1:]))
        made.keywords = list(map(self.visit, node.keywords))
        return made

    def _display(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> ast.AST:
        if not _is_plain(node):
            return self.generic_visit(node)
        item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
        cls = {ast.ListComp: "list", ast.SetComp: "set", ast.DictComp: "dict"}[type(node)]
        return flow("display", node, ast.Constant(cls), self._comprehension(node, placed(item, node)))

    visit_ListComp = visit_SetComp = visit_DictComp = _display

    def _comprehension(self, node: Any, item: ast.expr) -> ast.expr:
        """Each clause's variables become the parameters of a lambda."""
        body: ast.expr = placed(ast.Call(ast.Name(_EMIT, ast.Load()), [self.visit(item)], []), item)
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = flow("branch", test, ast.Constant(()), self.test(test), _deferred(body))  # type: ignore[arg-type]
            names = _names_in(clause.target)
            # Of several `_`, the last is the one that counts.
            names = [f"__{n}__" if name in names[n + 1 :] else name for n, name in enumerate(names)]
            pattern = ast.Constant(_pattern(clause.target))
            body = flow("clause", node, self.iterable(clause.iter), pattern, _deferred(body, *names))
        return flow("comprehension", node, _deferred(body, _EMIT))

    def iterable(self, node: ast.expr) -> ast.expr:
        """A loop is shown the call that makes its iterable, which would itself need the trip count."""
        if (maker := _maker_of(node)) is None:
            return self.visit(node)
        call: Any = hooked(node, "operand") or node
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


def _last_name(node: ast.expr) -> str | None:
    return getattr(node, "attr" if isinstance(node, ast.Attribute) else "id", None)


def _maker_of(node: ast.expr) -> ast.expr | None:
    call = hooked(node, "operand") or node
    maker = hooked(call.func, "callee") if isinstance(call, ast.Call) else None
    return maker if maker is not None and _last_name(maker) in _MAKERS else None


def _pattern(target: ast.expr) -> Any:
    return tuple(map(_pattern, target.elts)) if isinstance(target, ast.Tuple | ast.List) else 0


def _names_in(target: ast.expr) -> list[Any]:
    """None for a part that is no plain name."""
    if isinstance(target, ast.Tuple | ast.List):
        return [name for part in target.elts for name in _names_in(part)]
    return [target.id if isinstance(target, ast.Name) else None]


def _is_plain(node: Any) -> bool:
    return _can_defer(node) and not any(x.is_async or None in _names_in(x.target) for x in node.generators)
