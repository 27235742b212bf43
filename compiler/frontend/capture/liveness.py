"""Which local variables a function may still read, at each point of its syntax tree."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tenfold.frontend.flow.paths import Names

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
SCOPES = (*FUNCTIONS, ast.ClassDef)
PAD = "__pad"
"""How the name of a landing pad begins."""

# These use up a generator expression before they return.
_CONSUMERS = frozenset(("all", "any", "dict", "list", "max", "min", "set", "sorted", "sum", "tuple"))


class Targets(NamedTuple):
    """What is live at the places to which control may jump."""

    always: Names
    continuing: Names = frozenset()
    breaking: Names = frozenset()

    def inside(self, head: Names, after: Names) -> "Targets":
        return Targets(self.always, head, after)


def _children(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, but several times as fast, and without the markers `Load` and `Store`."""
    found = []
    for field in node._fields:
        if isinstance(value := getattr(node, field, None), list):
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST) and field != "ctx":
            found.append(value)
    return found


def all_nodes(root: ast.AST) -> list[ast.AST]:
    """Breadth first, so each comes after those around it."""
    nodes = [root]
    for node in nodes:
        nodes += _children(node)
    return nodes


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run in the roots' own scope, and the definitions of the scopes inside it."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, SCOPES):
            inner = [node.body] if isinstance(node, ast.Lambda) else node.body
            pending += [child for child in _children(node) if child not in inner]
        else:
            pending += _children(node)


def bound(*roots: ast.AST) -> Names:
    """The variables that this code assigns or deletes."""
    nodes = list(own_nodes(*roots))
    private = {x for node in nodes if isinstance(node, ast.comprehension) for x in all_nodes(node.target)}
    names: set[str | None] = set()
    for node in nodes:
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()) if node not in private:
                names.add(node.id)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
                names.add(node.name)
            case ast.MatchMapping():
                names.add(node.rest)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
    return frozenset(filter(None, names))


def used(*roots: ast.AST) -> Names:
    return frozenset().union(*map(_used, roots))


@lru_cache(maxsize=4096)
def _used(root: ast.AST) -> Names:
    return frozenset(x.id for x in all_nodes(root) if type(x) is ast.Name and type(x.ctx) is not ast.Store)


def captured(*roots: ast.AST) -> Names:
    """The variables that other code may read or write at any time."""
    nodes = list(own_nodes(*roots))
    calls = (x for x in nodes if isinstance(x, ast.Call) and used(x.func) & _CONSUMERS)
    consumed = {argument for call in calls for argument in call.args}
    names: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name.startswith(PAD):
            continue  # It runs only inside its `try`, where its variables are `shielded`.
        if isinstance(node, SCOPES) or (isinstance(node, ast.GeneratorExp) and node not in consumed):
            names |= used(node)
            names.update(*(x.names for x in all_nodes(node) if isinstance(x, ast.Nonlocal)))
    return frozenset(names)


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """Those of a `with`, a `try` or a `match`."""
    if isinstance(statement, SCOPES):
        return []
    parts = (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ()))
    return [x for part in parts for name in ("body", "orelse", "finalbody") if (x := getattr(part, name, ()))]


def shielded(statement: ast.stmt, after: Names, targets: Targets) -> Targets:
    """Inside a `with` or a `try`, an exception may skip to its other blocks, or past it, from anywhere."""
    others = (x for block in blocks_of(statement)[1:] for x in block)
    return targets._replace(always=targets.always | after | used(*others))


def live_in_body(loop: ast.For | ast.While, head: Names, after: Names, targets: Targets) -> Names:
    """What is live where a step of the loop begins."""
    live = live_before(loop.body, head, targets.inside(head, after))
    return live - _killed(loop.target) | used(loop.target) if isinstance(loop, ast.For) else live


def live_at_head(loop: ast.For | ast.While, after: Names, targets: Targets) -> Names:
    """What is live where the loop decides whether to take another step."""
    ending = live_before(loop.orelse, after, targets)
    ending |= used(loop.test) if isinstance(loop, ast.While) else frozenset()
    return ending | live_in_body(loop, ending, after, targets)


def live_before(block: Sequence[ast.stmt], live: Names, targets: Targets) -> Names:
    for statement in reversed(block):
        match statement:
            case ast.Break():
                live = targets.breaking
            case ast.Continue():
                live = targets.continuing
            case ast.Return() | ast.Raise():
                live = used(statement)
            case ast.If(test, body, orelse):
                live = used(test) | live_before(body, live, targets) | live_before(orelse, live, targets)
            case ast.For():
                live = used(statement.iter) | live_at_head(statement, live, targets)
            case ast.While():
                live = live_at_head(statement, live, targets)
            case ast.Assign():
                live = live - _killed(*statement.targets) | used(statement)
            case ast.AugAssign(target=ast.Name(name)):
                live = live | {name} | used(statement)
            case _:
                live = live | used(statement)
                if blocks_of(statement):
                    live |= targets.breaking | targets.continuing
    return live | targets.always


def _killed(*targets: ast.expr) -> Names:
    return bound(*(x for x in targets if not any(isinstance(y, ast.NamedExpr) for y in all_nodes(x))))


def possibly_unbound(function: ast.FunctionDef) -> Names:
    """Its variables that may be read while they have no value."""
    nodes = list(own_nodes(*function.body))
    deleted = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Del)}
    parameters = {x.arg for x in all_nodes(function.args) if isinstance(x, ast.arg)}
    # Only a statement that a branch or a loop may skip leaves a variable so.
    skipped = bound(
        *(x for x in nodes if isinstance(x, ast.If | ast.For | ast.While | ast.Try | ast.NamedExpr))
    )
    live = live_before(function.body, frozenset(), Targets(captured(*function.body)))
    return frozenset(x for x in skipped & (live - parameters | deleted) if not x.startswith("__"))
