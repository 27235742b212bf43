"""Makes a failing function's source smaller, one edit at a time."""

import ast


def shrink(source, still_fails):
    """A function from which no statement, block header or result can go without losing the failure."""
    position = 0
    while True:
        progressed = False
        while position < len(smaller := _edits(source)):
            if still_fails(smaller[position]):
                source, progressed = smaller[position], True
            else:
                position += 1
        if not progressed:
            return source
        position = 0


def _edits(source):
    tree, texts = ast.parse(source), []
    (function,) = tree.body

    def try_instead(items, at, replacement):
        saved = items[:]
        items[at : at + 1] = replacement
        if items:
            texts.append(ast.unparse(tree) + "\n")
        items[:] = saved

    if isinstance(returned := function.body[-1].value, ast.Tuple):
        for at in range(len(returned.elts)):
            try_instead(returned.elts, at, [])
    blocks = [getattr(node, field, None) for node in ast.walk(function) for field in ("body", "orelse")]
    for block in (block for block in blocks if isinstance(block, list)):
        for at, statement in reversed(list(enumerate(block))):
            if statement is not function.body[-1]:
                for replacement in _simpler(statement):
                    try_instead(block, at, replacement)
    return texts


def _simpler(statement):
    yield []
    match statement:
        case ast.If() | ast.For():
            yield statement.body
        case ast.Assign(targets=[ast.Name()], value=value) if not isinstance(value, ast.Name):
            names = dict.fromkeys(x.id for x in ast.walk(value) if isinstance(x, ast.Name) and x.id != "np")
            for name in names:
                yield [ast.Assign(statement.targets, ast.Name(name), lineno=0)]
