"""Writes Python functions one operation at a time, and prints them as a person would have written them."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

_VARIABLE = re.compile(r"\$\d+")
_CALLABLE = re.compile(r"(?<![\w.])\w+")
_LONGEST_EXPRESSION = 88


@dataclass
class _Statement:
    depth: int
    text: str
    comment: str | None
    defines: str | None = None
    """The variable that holds the value of `text`, which then has no effect."""
    stands_alone: bool = False


class SourceFunction:
    """A variable is spelled `$n` until `text` knows which of them remain, and names those."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.parameters: list[str] = []
        self.comment: str | None = None
        """What to print above the next statements."""
        self._hints: dict[str, str] = {}
        self._statements: list[_Statement] = []
        self._depth = 1
        self._named: dict[str, str] = {}
        """The expressions since the last effect."""

    def __len__(self) -> int:
        return len(self._statements)

    @property
    def is_straight(self) -> bool:
        return all(statement.depth == 1 for statement in self._statements)

    def variable(self, hint: str) -> str:
        self._hints[variable := f"${len(self._hints)}"] = hint
        return variable

    def parameter(self, hint: str) -> str:
        self.parameters.append(self.variable(hint))
        return self.parameters[-1]

    def let(self, hint: str, expression: str, *, stands_alone: bool = False) -> str:
        """Name an expression. It is dropped if unused, and by default moves into its only use."""
        if expression not in self._named:
            variable = self._named[expression] = self.variable(hint)
            self._statements.append(_Statement(self._depth, expression, self.comment, variable, stands_alone))
        return self._named[expression]

    def do(self, statement: str) -> None:
        """No expression moves across this statement."""
        self._statements.append(_Statement(self._depth, statement, self.comment))
        self._named.clear()

    def assign(self, variables: Sequence[str], values: Sequence[str]) -> None:
        self.do(f"{', '.join(variables)} = {', '.join(values)}")

    @contextmanager
    def nested(self, header: str) -> Iterator[None]:
        self.do(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1
        self._named.clear()

    def text(self) -> str:
        names: dict[str, str] = {}
        taken: Counter[str] = Counter()

        def name(found: re.Match[str]) -> str:
            if (variable := found[0]) not in names:
                hint = self._hints[variable]
                taken[hint] += 1
                names[variable] = hint if taken[hint] == 1 else f"{hint}_{taken[hint]}"
            return names[variable]

        lines, comment = (
            ["@triton.jit", _VARIABLE.sub(name, f"def {self.name}({', '.join(self.parameters)}):")],
            None,
        )
        for statement in _with_no_empty_block(self._condensed()):
            indent, text = "    " * statement.depth, statement.text
            if statement.comment and statement.comment != comment:
                lines.append(f"{indent}# {(comment := statement.comment)}")
            text = _VARIABLE.sub(name, f"{statement.defines} = {text}" if statement.defines else text)
            lines.append(indent + (text if text.endswith(":") else _without_spare_parentheses(text)))
        return "\n".join(lines) + "\n"

    def _condensed(self) -> list[_Statement]:
        uses: Counter[str] = Counter()
        live = []
        for statement in reversed(self._statements):
            if statement.defines is None or uses[statement.defines]:
                uses.update(_VARIABLE.findall(statement.text))
                live.append(statement)

        kept: dict[int, _Statement] = {}
        movable: dict[str, int] = {}
        for number, statement in enumerate(reversed(live)):
            text = statement.text
            for variable in _VARIABLE.findall(text):
                source = kept[movable[variable]] if variable in movable else None
                is_near = source and (source.depth, source.comment) == (statement.depth, statement.comment)
                if source and is_near and len(text) + len(source.text) <= _LONGEST_EXPRESSION:
                    text = re.sub(rf"\{variable}(?!\d)", f"({source.text})", text)
                    del kept[movable[variable]]
            kept[number] = _Statement(statement.depth, text, statement.comment, statement.defines)
            if statement.defines is None:
                movable.clear()
            elif uses[statement.defines] == 1 and not statement.stands_alone:
                movable[statement.defines] = number
        return list(kept.values())


def _with_no_empty_block(statements: list[_Statement]) -> Iterator[_Statement]:
    """All of a block may be unused, such as the operand of a search along an axis of one element."""
    opened = 1
    for statement in statements:
        if statement.depth < opened:
            yield _Statement(opened, "pass", None)
        yield statement
        opened = statement.depth + 1 if statement.text.endswith(":") else 0
    if opened:
        yield _Statement(opened, "pass", None)


def _without_spare_parentheses(text: str) -> str:
    statement = ast.parse(text).body[0]
    match statement:
        case ast.Assign(targets=[target], value=value):
            return f"{_listed(target)} = {_listed(value)}"
        case ast.Return(value=ast.expr() as value):
            return f"return {_listed(value)}"
    return ast.unparse(statement).replace("'", '"')


def _listed(expression: ast.expr) -> str:
    items = expression.elts if isinstance(expression, ast.Tuple) else [expression]
    return ", ".join(map(ast.unparse, items)).replace("'", '"')


class Module:
    """A kernel, and the functions that it may call."""

    def __init__(self) -> None:
        self._helpers: dict[str, SourceFunction] = {}

    def helper(self, hint: str) -> SourceFunction:
        name, number = hint, 1
        while name in self._helpers:
            name = f"{hint}_{(number := number + 1)}"
        self._helpers[name] = SourceFunction(name)
        return self._helpers[name]

    def text(self, kernel: SourceFunction) -> str:
        texts: dict[str, str] = {}

        def include(function: SourceFunction) -> None:
            text = function.text()
            for name in _CALLABLE.findall(text):
                if name in self._helpers and name != function.name and name not in texts:
                    include(self._helpers[name])
            texts[function.name] = text

        include(kernel)
        imports = "import triton\nimport triton.language as tl\n"
        if any("libdevice." in text for text in texts.values()):
            imports += "from triton.language.extra import libdevice\n"
        return "\n\n".join([imports, *texts.values()])
