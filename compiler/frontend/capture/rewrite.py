"""Rewrites a function's syntax tree so that the trace sees what Python would otherwise do unseen.

Hooks wrap operands and never perform the operation: `f(x)` becomes `hooks.callee(f)(x)`, and `a.b += c`
becomes `hooks.owner(a).b += hooks.operand(c)`. Python keeps its order of evaluation, `super()` keeps its
frame, and every line keeps its number. `Hooks` in hooks.py says what each one does.
"""

import ast
from typing import Any

from tenfold.frontend.capture.veil import veiled_names

HOOKS = "__tenfold__"
"""The global through which rewritten code finds the hooks. Its last underscores keep it from mangling."""


def _hook(name: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    call = ast.Call(ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load()), list(arguments), [])
    return ast.copy_location(call, at)


def unwinder_call(name: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    """A call of that method of `Unwinder`."""
    owner = ast.Attribute(ast.Name(HOOKS, ast.Load()), "unwinder", ast.Load())
    call = ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), [])
    return ast.fix_missing_locations(ast.copy_location(call, at))


def _through(name: str, node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant) else _hook(name, node, node)


def _is_singleton(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) not in (bool, int, float)


# The field of each kind of node that goes through a hook, and that hook.
_WRAPPED: dict[type, dict[str, str]] = {
    ast.Call: {"func": "callee"},
    ast.Attribute: {"value": "owner"},
    ast.BinOp: {"left": "operand", "right": "operand"},
    ast.UnaryOp: {"operand": "operand"},
    ast.AugAssign: {"value": "operand"},
    ast.For: {"iter": "operand"},
    ast.comprehension: {"iter": "operand"},
    ast.YieldFrom: {"value": "operand"},
    ast.withitem: {"context_expr": "operand"},
    ast.If: {"test": "operand"},
    ast.IfExp: {"test": "operand"},
    ast.While: {"test": "operand"},
    ast.Match: {"subject": "subject"},
    ast.Assert: {"test": "operand"},
    ast.FormattedValue: {"value": "operand"},
}

# Patterns allow no calls, and annotations may be kept as text.
_UNTOUCHED = ("pattern", "annotation", "returns", "type_params")


class _Patterns(ast.NodeTransformer):
    def visit_MatchSingleton(self, node: ast.MatchSingleton) -> ast.AST:
        """`case True` asks by identity, which a run-time bool does not have. It becomes `case bool(1)`."""
        if node.value is None:
            return node
        cls = ast.Attribute(ast.Name(HOOKS, ast.Load()), "truth_type", ast.Load())
        pattern = ast.MatchClass(cls, [ast.MatchValue(ast.Constant(int(node.value)))], [], [])
        return ast.fix_missing_locations(ast.copy_location(pattern, node))


class Rewriter(ast.NodeTransformer):
    def visit_Module(self, node: ast.Module) -> ast.AST:
        return ast.fix_missing_locations(self.generic_visit(node))

    def generic_visit(self, node: ast.AST) -> Any:
        untouched = {field: vars(node).pop(field) for field in _UNTOUCHED if field in vars(node)}
        super().generic_visit(node)
        vars(node).update(untouched)
        for field, hook in _WRAPPED.get(type(node), {}).items():
            setattr(node, field, _through(hook, getattr(node, field)))
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        is_call = isinstance(node.value, ast.Call)
        self.generic_visit(node)
        if is_call:
            node.value.func = _hook("statement", node, node.value.func)  # type: ignore[attr-defined]
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return _hook("text", node, *map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        return _hook(
            "field", node, node.value, ast.Constant(node.conversion), node.format_spec or ast.Constant("")
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod):
            node.left = _hook("template", node, node.left)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr == "__class__" and isinstance(node.ctx, ast.Load):
            return _hook("class_of", node, self.visit(node.value))
        if node.attr in veiled_names():
            node.value = _hook("veiled_owner", node, self.visit(node.value), ast.Constant(node.attr))
            return node
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        node.value = _through("operand" if isinstance(node.slice, ast.Constant) else "table", node.value)
        return node

    def visit_Set(self, node: ast.Set) -> ast.AST:
        self.generic_visit(node)
        is_constant = all(isinstance(x, ast.Constant) for x in node.elts)
        return node if is_constant else _hook("set_of", node, ast.List(node.elts, ast.Load()))

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        if None in node.keys:
            node.values = [
                _through("operand", x) if k is None else x
                for k, x in zip(node.keys, node.values, strict=True)
            ]
        if None in node.keys or all(isinstance(x, ast.Constant) for x in node.keys):
            return node
        pairs: list[ast.expr] = [
            ast.Tuple([key, x], ast.Load()) for key, x in zip(node.keys, node.values, strict=True) if key
        ]
        return _hook("dict_of", node, ast.List(pairs, ast.Load()))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node.left, node.ops, node.comparators:
            case left, [ast.Is() | ast.IsNot() as op], [right]:
                hook = "is_constant" if _is_singleton(left) or _is_singleton(right) else "identical"
                return _hook(hook, node, left, right, ast.Constant(isinstance(op, ast.Is)))
            case left, [ast.In() | ast.NotIn() as op], [right]:
                return _hook("contains", node, left, right, ast.Constant(isinstance(op, ast.In)))
            case left, [_], [right]:
                node.left, node.comparators = _through("compared", left), [_through("operand", right)]
                return node
        hook = "identity" if any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops) else "operand"
        node.left, *node.comparators = (_through(hook, x) for x in (node.left, *node.comparators))
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        node.values[:-1] = [_through("operand", value) for value in node.values[:-1]]
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if all(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            node.value = _through("operand", node.value)
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.pattern = _Patterns().visit(node.pattern)
        return self.generic_visit(node)

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _through("operand", node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return [node]
        current = ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target)
        return [ast.copy_location(ast.Assign([node.target], _through("operand", current)), node), node]

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(unwinder_call("caught", node)), node))
        return node

    def visit_With(self, node: ast.With) -> ast.AST:
        self.generic_visit(node)
        for item in node.items:
            manager, has_target = item.context_expr, ast.Constant(item.optional_vars is not None)
            item.context_expr = unwinder_call("managed", manager, manager, has_target)
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        if node.handlers and node.finalbody:
            inner = ast.copy_location(ast.Try(node.body, node.handlers, node.orelse, []), node)
            node.body, node.handlers, node.orelse = [inner], [], []
        self.generic_visit(node)
        handled = [
            handler.type or ast.Name("BaseException", ast.Load())
            for handler in node.handlers
            if not isinstance(handler.body[-1], ast.Raise)
        ]
        if handled:
            watch = ast.withitem(unwinder_call("catching", node, *handled))
            node.body = [ast.copy_location(ast.With([watch], node.body), node)]
        return node
