"""What lifted code calls in place of Python's loops, branches and truth tests."""

from __future__ import annotations

import dis
import math
import re
import sys
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import CellType
from typing import TYPE_CHECKING, Any

from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects.affine.sizes import is_from_data
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError, Line, user_line
from tenfold.frontend import kinds
from tenfold.frontend.choices.choice import Choice, undecided
from tenfold.frontend.choices.collapsing import as_index
from tenfold.frontend.flow import comprehensions, exceptions, failures, heap, sequences
from tenfold.frontend.flow.branches import Branch
from tenfold.frontend.flow.comprehensions import Comprehension, Pattern
from tenfold.frontend.flow.exceptions import Catcher, Level
from tenfold.frontend.flow.iteration import SHORT_COMPREHENSION, SHORT_COMPREHENSIONS, Iteration
from tenfold.frontend.flow.merges import KeyPath
from tenfold.frontend.flow.paths import (
    DEAD,
    FALLS,
    CompoundStatement,
    Dead,
    Exit,
    Jump,
    LiftedBlock,
    Names,
    falls,
)
from tenfold.frontend.flow.retries import (
    OBJECTS_AT_RUN_TIME,
    STATIC_STRUCTURE,
    Culprit,
    Obstacle,
    Retries,
    Suspect,
    loops_behind,
)
from tenfold.frontend.flow.variants import Option, Variant, bound
from tenfold.frontend.promotion import convert
from tenfold.frontend.scalars import is_known
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.storage import Spoiled, Storage
from tenfold.frontend.texts import DeferredText
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer
from tenfold.frontend.wrappers import unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.flow.trace import FlowTrace

_DEEPEST_NESTING = 100
_STAND_INS = re.compile(r"\b(DeferredText|Variant|Rows|Handle|Entries|(List|Dict|Set)View)\b")
"""Where one of these reaches code that is not traced, the error names its class."""
_CONTAINERS_OWN = re.compile(
    r"tenfold\.frontend\.(containers\.(?!static|builtins|ordering)\w+|data_sizes\.\w+|flow\.(joins|aliases))"
)
_UNBOUND = re.compile(r"cannot access (?:local|free) variable '(\w+)'")


class Flow:
    def __init__(self, trace: FlowTrace, retries: Retries) -> None:
        self.trace, self.retries = trace, retries
        self.open: list[Suspect] = []
        """The rolled loops and the branches' conditions that are being traced. An error leaves them here."""
        self.has_regions = False
        self.copies = 1
        """How many times the short loops that are being unrolled repeat their body."""
        self.bodies: dict[Block, Hashable] = {}
        self.last_resorts: set[Culprit] = set()
        """The kinds of size from data that this trace has made, and that another could take as constants."""
        self.carried: dict[Hashable, set[KeyPath]] = {}
        """The storages that each loop wrote when it was last traced. It is likely to write them again."""
        self.linked: list[Storage] = []
        self.lost: dict[str, Obstacle] = {}
        """Why each of these variables was left unbound."""
        self.lost_cells: dict[int, CellType] = {}
        self.frozen: dict[int, tuple[Any, Any, Obstacle]] = {}
        """Containers, with the contents that they must keep."""
        self.catchers: list[Catcher] = []
        self.levels: list[Level] = []
        self.is_resuming = False
        """Whether a handler runs for an error that the program raises."""
        self.iterables: list[Any] = []
        """Those of the open `for` loops."""
        self.unrolled_far: dict[Line | None, CompileError | None] = {}
        """The loops that have become very many ops, each with the reason if it has one."""
        self.blanks: list[DeferredText] = []
        self.outer_names: dict[int, str] = {}
        """Of the outside objects, by the identity of their holders."""
        self._outer: list[tuple[Any, heap.Contents]] = []

    # Truth

    def condition(self, x: Any) -> bool | Value:
        """The truth of `x`, as a value unless it is the same on every call."""
        if (view := self.trace.containers.view(x)) is not None:
            x = view.truth()
        if type(x := self.trace.operand(x)) is Variant:
            x = x._map(self.truth)
        if (found := stand_in_of(x)) is not None:
            x = found._truth()
        if isinstance(x, Choice):
            x = x.map(lambda each: sequences.as_python(self.condition(each)))
        if isinstance(x, Tracer) and is_from_data(*x.shape):
            x = self.trace.library_call(_only_element, [x], {})
        if not isinstance(x, Tracer) or x.size != 1:
            return bool(x)
        holds = convert(x, bool).reshape(())
        return bool(x) if self.trace.sources(holds) == frozenset() else holds

    def truth(self, x: Any) -> bool | PythonScalar:
        """`bool(x)`, which stays traced if it depends on array data."""
        if not isinstance(holds := self.condition(x), Value):
            return holds
        return PythonScalar.holding(holds) if self.trace.sources(holds) is None else self.trace.decide(holds)

    def negation(self, x: Any) -> bool | PythonScalar:
        holds = self.truth(x)
        return not holds if isinstance(holds, bool) else PythonScalar.holding(~holds.read())

    # Expressions

    def choose(self, test: Any, chosen: LiftedBlock, otherwise: LiftedBlock) -> Any:
        if isinstance(holds := self.truth(test), bool):
            return chosen() if holds else otherwise()
        first, second = (lambda x=x: Exit.by(Jump.RETURN, x()) for x in (chosen, otherwise))
        return self.fork(holds, first, second, {}, [chosen, otherwise]).value

    def both(self, left: Any, right: LiftedBlock) -> Any:
        return self.choose(left, right, lambda: left)

    def either(self, left: Any, right: LiftedBlock) -> Any:
        return self.choose(left, lambda: left, right)

    def chain(self, left: Any, compare: LiftedBlock, operand: LiftedBlock, *links: LiftedBlock) -> Any:
        outcome = compare(left, right := operand())
        return self.both(outcome, lambda: self.chain(right, *links)) if links else outcome

    def identified(self, x: Any) -> Any:
        """An operand of `is`."""
        if isinstance(x, Choice) and not isinstance(x, Scalar):
            raise undecided(x.alternatives)
        if type(x) is Tracer:
            for other, link in x.storage.links.items():
                if not other.stale:
                    cause = "Whether these arrays are one object depends on array data."
                    suspects = link.suspects if isinstance(link, Obstacle) else [link]
                    raise Obstacle(cause, "Keep that in a flag of its own.", user_line(), *suspects)
        return x

    def shown(self, x: Any) -> Any:
        """An argument of an exception, in a `raise` or an `assert`."""
        if type(x) is not DeferredText:
            return x
        is_known_now = not self.open and all(map(is_known, heap.tracers_in([x])))
        return str(x) if is_known_now else failures.blank(x, self.blanks)

    def iterable(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        call = sequences.DeferredCall(kinds.as_builtin(unwrapped(function)), args, keywords)
        if self.trace.shows_progress(call.function):
            return self.trace.call(function, *args, **keywords)
        if call.function is range:
            call = call._replace(args=as_index(args))
        is_known = any(call.function is x for x in sequences.MAKERS)
        return call if is_known else sequences.evaluated(self.trace, call._replace(function=function))

    def bound(self, value: Any, name: str) -> Any:
        """A variable that may be unbound."""
        if type(value) is not Variant:
            return value
        return bound(value, UnboundLocalError(f"cannot access the variable {name!r}: it has no value here"))

    # Comprehensions

    comprehension = Comprehension

    def clause(self, iterable: Any, pattern: Pattern, body: LiftedBlock) -> Exit:
        def step(item: Any) -> Any:
            return body(*comprehensions.unpack(item, pattern, self.trace.operand))

        return Iteration(self, CompoundStatement(is_comprehension=True), step, [body], like=body).over(
            iterable
        )

    def display(self, kind: str, source: Comprehension) -> Any:
        return self.trace.consume({"list": list, "set": set, "dict": dict}[kind], (source,), {})

    def consume(self, function: Any, source: Any, /, *args: Any, **keywords: Any) -> Any:
        """A call that goes through its first argument, which is a comprehension or is from `iterable`."""
        if (
            result := self.trace.consume(unwrapped(function), (source, *args), keywords)
        ) is not NotImplemented:
            return result
        if type(source) is Comprehension:
            source = (x for x in self.trace.operand(self.trace.consume(list, (source,), {})))
        elif type(source) is sequences.DeferredCall:
            source = sequences.evaluated(self.trace, source)
        return self.trace.call(function, source, *args, **keywords)

    def for_each(self, source: Any, body: Callable[[Any], Any]) -> None:
        """A loop of Tenfold's own making. The body gives None or an exit."""

        def step(item: Any) -> Exit:
            exit = body(item)
            return exit if type(exit) is Exit else FALLS

        if type(source) is Comprehension:
            source.run(step)
        else:
            Iteration(self, CompoundStatement(is_comprehension=True), step, [step], like=body).over(source)

    # Statements

    def jump(self, jump: int, value: Any = DEAD) -> Exit:
        return Exit.by(Jump(jump), value)

    def result(self, body: LiftedBlock) -> Any:
        value = body().value
        return None if value is DEAD else value

    def require(self, test: Any, fail: LiftedBlock) -> None:
        self.branch((), self.negation(test), fail)

    def branch(
        self,
        place: Any,
        test: Any,
        chosen: LiftedBlock,
        otherwise: LiftedBlock | None = None,
        rest: LiftedBlock | None = None,
    ) -> Exit:
        site, closures = CompoundStatement(*place), [chosen, otherwise, rest]
        if isinstance(holds := self.truth(test), bool):
            return self._finish(site, _run(chosen if holds else otherwise), rest)
        branch = Branch(self, holds.read(), closures)
        if (exit := branch.trace(partial(_run, chosen))) is None:
            branch.raise_if_chosen()
            return self._finish(site, _run(otherwise), rest)
        if not falls(exit):
            # Only the other way leads to the rest of the block, which so needs no branch of its own.
            branch.trace(lambda: self._finish(site, _run(otherwise), rest))
            return branch.join(site.dead(site.block_end if rest else site.after))
        branch.trace(partial(_run, otherwise))
        return self._finish(site, branch.join(site.dead(site.after)), rest)

    def sequence(self, place: Any, first: LiftedBlock, rest: LiftedBlock) -> Exit:
        return self._finish(CompoundStatement(*place), _run(first), rest)

    def attempt(
        self,
        place: Any,
        handled: tuple[Any, ...],
        body: LiftedBlock,
        handlers: LiftedBlock,
        otherwise: LiftedBlock | None,
        rest: LiftedBlock | None,
    ) -> Exit:
        """A `try` that may resume. `handlers` raises its argument into the `except` clauses."""
        site, closures = CompoundStatement(*place), [body, handlers, otherwise, rest]
        dead = site.dead(site.after)
        try:
            with self.trace.catching(handled, can_resume=True):
                exit = Level(self, [body]).run(partial(_run, body))
        except CompileError:
            raise
        except exceptions.Thrown as thrown:
            exit = Exit.raising(thrown.args[0])
        except (Exception, SystemExit) as error:
            return self._finish(site, handlers(error) or FALLS, rest)

        def handle(options: Sequence[Option]) -> Exit:
            (when, error), *others = options
            if others:
                ways = partial(handle, options[:1]), partial(handle, others)
                return self.fork(PythonScalar.holding(when), *ways, dead, closures)
            around, self.is_resuming = self.is_resuming, True
            try:
                return handlers(error) or FALLS
            finally:
                self.is_resuming = around

        def succeed() -> Exit:
            done = Exit.among(exit.jumps - {Jump.RAISE}, exit.jump, exit.value)
            return self.proceed(done, partial(_run, otherwise), dead, closures) if otherwise else done

        options = exit.error._options if type(exit.error) is Variant else [Option(None, exit.error)]  # type: ignore[arg-type]
        has_raised = Jump.RAISE in exit.jumps and exit.jump == int(Jump.RAISE)
        return self._finish(
            site, self.fork(has_raised, partial(handle, options), succeed, dead, closures), rest
        )

    def repeat(self, step: Callable[[], Exit], like: Any) -> None:
        """A `while True` of Tenfold's own making, which never unrolls."""
        Iteration(self, CompoundStatement(is_comprehension=True), step, [step], like).for_ever()

    def for_loop(
        self,
        place: Any,
        iterable: Any,
        body: LiftedBlock,
        otherwise: LiftedBlock | None = None,
        rest: LiftedBlock | None = None,
    ) -> Exit:
        site = CompoundStatement(*place)
        return self._after_loop(site, Iteration(self, site, body, [body]).over(iterable), otherwise, rest)

    def while_loop(
        self,
        place: Any,
        test: LiftedBlock | None,
        body: LiftedBlock,
        otherwise: LiftedBlock | None,
        rest: LiftedBlock | None,
    ) -> Exit:
        site = CompoundStatement(*place)
        return self._after_loop(
            site, Iteration(self, site, body, [body, test]).as_long_as(test), otherwise, rest
        )

    def _after_loop(
        self, site: CompoundStatement, exit: Exit, otherwise: LiftedBlock | None, rest: LiftedBlock | None
    ) -> Exit:
        if otherwise is None:
            return self._finish(site, self.redirected(exit, Jump.BREAK, Jump.NEXT), rest)
        exit = self.redirected(exit, Jump.BREAK, Jump.PAST_ELSE)
        exit = self.proceed(exit, partial(_run, otherwise), site.dead(site.after), [otherwise])
        return self._finish(site, self.redirected(exit, Jump.PAST_ELSE, Jump.NEXT), rest)

    def _finish(self, site: CompoundStatement, exit: Exit, rest: LiftedBlock | None) -> Exit:
        return self.proceed(exit, partial(_run, rest), site.dead(site.block_end), [rest]) if rest else exit

    # For loops and branches

    def new_branch(self, condition: Value, closures: list[Any]) -> Branch:
        return Branch(self, condition, closures)

    @property
    def can_throw(self) -> bool:
        """Whether a jump to a handler can start here. It cannot leave a transform, or a speculation."""
        trace = self.trace
        return bool(self.levels) and self.levels[-1].scope is trace.scope and trace.predicate is None

    def catches(self, kind: type[BaseException]) -> bool:
        """Whether the `try` that would catch this can resume."""
        return next((x.can_resume for x in reversed(self.catchers) if issubclass(kind, x.handled)), False)

    def fork(
        self,
        test: Any,
        chosen: Callable[[], Exit],
        otherwise: Callable[[], Exit],
        dead: Dead,
        closures: list[Any],
    ) -> Exit:
        if isinstance(holds := self.truth(test), bool):
            return chosen() if holds else otherwise()
        branch = Branch(self, holds.read(), closures)
        if branch.trace(chosen) is None:
            branch.raise_if_chosen()
            return otherwise()
        branch.trace(otherwise)
        return branch.join(dead)

    def proceed(self, exit: Exit, following: Callable[[], Exit], dead: Dead, closures: list[Any]) -> Exit:
        """Run `following` unless `exit` is a jump."""
        if exit.jumps == FALLS.jumps or not falls(exit):
            return following() if falls(exit) else exit
        jumped = Exit.among(exit.jumps - FALLS.jumps, exit.jump, exit.value)
        is_next = PythonScalar.holding(exit.is_next())
        return self.fork(is_next, following, lambda: jumped, dead, [*closures, exit.value])

    def redirected(self, exit: Exit, old: Jump, new: Jump) -> Exit:
        if old not in exit.jumps:
            return exit
        jumps, jump = exit.jumps - {old} | {new}, exit.jump
        if len(jumps) > 1:
            jump = PythonScalar.holding(jump.read().equal(int(old)).select(int(new), jump.read()))
        return Exit.among(jumps, jump, exit.value, exit.error)

    def within_reach(self, roots: Iterable[Any], *suspects: Suspect) -> heap.HeapSnapshot:
        """All that traced code can change, if it is given `roots`."""
        classes = [heap.ClassAttributes(x) for x in self.trace.made_classes()]
        return heap.HeapSnapshot([*roots, *classes], self._outer, *suspects)

    def snapshot(self, closures: list[Any], suspect: Suspect) -> tuple[heap.HeapSnapshot, dict[int, str]]:
        """All that these closures can change, and their variables' names by the identity of each cell."""
        snapshot = self.within_reach(closures, suspect)
        for opaque, _ in snapshot.opaque:
            if kinds.package(type(opaque).__module__) == "scipy":
                raise self.made_too_early(opaque, suspect)
            raise Obstacle(
                f"This statement uses a {type(opaque).__name__}, whose state only Python can keep.",
                "Take what is needed from it beforehand.",
                user_line(),
                suspect,
            )
        cells = (cell for x in closures if heap.is_lifted(x) for cell in x.__closure__ or ())
        return snapshot, {id(cell): snapshot.names[id(cell)] for cell in cells}

    @contextmanager
    def region(self, suspect: Suspect) -> Iterator[None]:
        if len(self.open) >= _DEEPEST_NESTING:
            raise CompileError(
                "Loops and branches on array data nest too deeply here. In a recursion, they never end.",
                "Write the recursion as a loop.",
            )
        self.has_regions = True
        self.open.append(suspect)
        yield
        self.open.pop()

    # For the trace

    def notice(self, holder: Any, name: str) -> None:
        """The function has reached the outside object `name`, which `holder` stands for."""
        self.outer_names[id(holder)] = name
        self._outer.append((holder, heap.contents_of(holder) or {}))

    def made_too_early(self, value: Any, *suspects: Suspect) -> Obstacle:
        """For a library's object that was made while tracing, and that the program would need."""
        return Obstacle(
            f"This {type(value).__name__} exists only while compiling, and here the program would need it.",
            "Make it outside the compiled function.",
            user_line(),
            OBJECTS_AT_RUN_TIME,
            *suspects,
        )

    def explained(self, error: Exception) -> Exception:
        """What `error` really means: the function's own exception, or an obstacle."""
        if isinstance(error, CompileError):
            return error
        if self.trace.refusal is not None:
            # A library has swallowed the refusal, and complains of something else.
            return self.trace.refusal
        if isinstance(error, TypeError | AttributeError) and _STAND_INS.search(str(error)):
            cause = "Python needs a value here that exists only while the program runs."
            return Obstacle(cause, "Do this outside the compiled function.", failures.line_of(error))
        if _is_fault_of_a_container(error):
            cause = f"Tenfold cannot compile this use of a container whose contents data decides: {error!r}."
            (obstacle := Obstacle(cause, "Use an array instead.", failures.line_of(error))).__cause__ = error
            return obstacle
        if isinstance(error, RecursionError) and self.open:
            return CompileError("This recursion does not end while compiling.", "Write it as a loop.")
        if isinstance(error, NameError) and (found := _UNBOUND.match(str(error))):
            own = UnboundLocalError(
                str(error).replace("free", "local", 1).removesuffix(" in enclosing scope")
            )
            return self.lost.get(found[1]) or own.with_traceback(error.__traceback__)
        return error

    def require_catchable(self, error: Exception) -> None:
        if isinstance(explained := self.explained(error), CompileError):
            raise explained
        failures.with_texts(error, self.blanks)

    def conclude(self) -> None:
        """Raise an obstacle that only shows when the function has ended."""
        if self.trace.error is not None:
            if isinstance(error := self.explained(self.trace.error), CompileError):
                raise error
            if failures.has_blanks(error) or any(True for _ in heap.tracers_in(error.args)):
                failures.emit_failure(self.trace, self.trace.builder.constant(False), error)
            self.trace.error = error
        for holder, contents, obstacle in self.frozen.values():
            if not heap.is_same(heap.contents_of(holder) or {}, contents):
                raise obstacle
        for storage in self.trace.array_parameters():
            if isinstance(storage.value, Spoiled):
                raise storage.value.error

    def retry(self, error: CompileError) -> bool:
        """Whether to trace again, having learnt from `error`."""
        own = (
            error.suspects
            if isinstance(error, Obstacle)
            else map(self.trace.builder.wrap, self.trace.evaluator.just_asked[-1:])
        )
        if OBJECTS_AT_RUN_TIME in self.last_resorts and _comes_from_a_library(error):
            own = (OBJECTS_AT_RUN_TIME, *own)
        for suspect in (*own, *reversed(self.open)):
            if self.retries.learn(
                error, [suspect] if isinstance(suspect, Culprit) else self.loops_behind(suspect)
            ):
                return True
        return any(
            self.retries.learn(error, [x])
            for x in sorted(self.last_resorts, key=lambda x: (x == STATIC_STRUCTURE, repr(x)))
        )

    def loops_around(self, op: Operation | None) -> Iterator[Culprit]:
        """Innermost first."""
        while op is not None:
            if op.parent in self.bodies:
                yield Culprit(self.bodies[op.parent])
            op = op.parent_op()

    def prefers_constant(self, size: Value) -> bool:
        """Whether it follows from one loop alone, which may be short."""
        loops = self.loops_behind(size)
        return len(loops) == 1 and self.retries.treatment(loops.pop().loop).prefers_constants()

    def prefers_unrolling(self, value: Value) -> bool:
        """Whether it follows from loops alone, and those are so short that they had better unroll."""
        return bool(loops := self.loops_behind(value)) and self.are_short(loops)

    def are_short(self, loops: Iterable[Culprit]) -> bool:
        treatments = [self.retries.treatment(x.loop) for x in loops]
        steps = [math.inf if x.steps is None or x.is_long else x.steps for x in treatments]
        is_short = (
            max(steps) <= SHORT_COMPREHENSION and math.prod(steps) * self.copies <= SHORT_COMPREHENSIONS
        )
        return is_short and all(x.prefers_constants() for x in treatments)

    def note_dynamic_structure(self) -> None:
        self.last_resorts.add(STATIC_STRUCTURE)

    def live_objects(self, dead: Names, *more: Any) -> set[int]:
        """The identities of all that the function can still reach.

        `dead` are variables of the running one.
        """
        roots, frame = [*more, *self.iterables, *(holder for holder, _ in self._outer)], sys._getframe(1)
        while frame.f_back is not None:
            if isinstance(frame.f_globals, heap.GlobalsOverlay):
                variables = frame.f_locals.items()
                roots += (x for name, x in variables if name not in dead and not heap.is_lifted(x))
                dead = dead if heap.MARK in frame.f_code.co_varnames else frozenset()
            frame = frame.f_back
        return heap.reachable(roots)

    def loops_behind(self, value: Value) -> set[Culprit]:
        data: set[SSAValue] = set(self.trace.array_parameters().values())
        return loops_behind(value.handle, self.bodies, data)


def _comes_from_a_library(error: Exception) -> bool:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(kinds.package(str(dict.get(x.f_globals, "__name__"))) in ("numpy", "scipy") for x in frames)


def _is_fault_of_a_container(error: Exception) -> bool:
    """The exceptions that are meant for the user come from a `raise`, or from the user's own containers."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    if entry is None or not _CONTAINERS_OWN.fullmatch(str(dict.get(entry.tb_frame.f_globals, "__name__"))):
        return False
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] != "RAISE_VARARGS"


def _only_element(x: Tracer) -> Scalar:
    if x.size != 1:
        raise ValueError(
            f"The truth value of an array with {x.size} elements is ambiguous. Use a.any() or a.all()"
        )
    return Scalar.holding(x.read().reshape(()))


def _run(closure: LiftedBlock | None) -> Exit:
    return (closure and closure()) or FALLS
