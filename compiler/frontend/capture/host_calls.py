"""Host calls: what compiled code leaves to Python while it runs, from `print` to SciPy's solvers.

- host_calls.py emits one. host_arguments.py copies what it is given, and host_target.py is the function that
  the op calls.
- The rest of the trace needs the type of the result, its *form* (host_forms.py). A pure function shows that
  on an example of its arguments (host_examples.py). Any other shows it when the program first gets there. The
  call then starts again with a new program, and a journal keeps anything from happening twice
  (host_learning.py).
- A result that is no array or number stays in the call's *session* (host_session.py), and the program holds a
  handle for it. host_objects.py is the stand-in for such an object, and for a library's object from outside.
- host_policy.py says which functions and objects run in this way.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, cached_property, partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tenfold.dialects.affine.sizes import LARGEST_SIZE, is_symbolic
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import CheckOp, HostCallOp, Value
from tenfold.dialects.ten.debugging import Callback
from tenfold.errors import CompileError, user_line
from tenfold.frontend.affine import assume_between
from tenfold.frontend.capture import host_forms as forms
from tenfold.frontend.capture import purity
from tenfold.frontend.capture.endings import RecipePlanner
from tenfold.frontend.capture.host_arguments import Arguments, Made, Reader
from tenfold.frontend.capture.host_examples import Examples
from tenfold.frontend.capture.host_learning import Lesson, Lessons, open_session, rehearsing
from tenfold.frontend.capture.host_objects import HostObject
from tenfold.frontend.capture.host_session import Lease, Session
from tenfold.frontend.capture.host_target import HostCall
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.failures import error_name
from tenfold.frontend.flow.iteration import call_stack
from tenfold.frontend.flow.retries import COMPOUNDS_ON_THE_HOST
from tenfold.frontend.registry import Function, name_of
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import TracingBuilder, Unlearnt, untraced
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.runtime.plan import Accessor, Constant, Fetch, HasLength, Register

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


class HostCalls:
    """Those of one trace."""

    def __init__(self, trace: CapturingTrace, lessons: Lessons) -> None:
        self._trace, self.lessons = trace, lessons
        self.targets: list[HostCall] = []
        self.generators: list[Origin] = []
        """The outside ones that generated code draws from."""
        self.objects_made = 0
        self.examples = Examples(trace)
        self._session: Origin | None = None
        self._surprises = len(lessons.surprises)

    @cached_property
    def session(self) -> Value:
        """Its number, which is a parameter of the program."""
        self._session = Origin(self._trace.recorder.register(), 0, "session")
        with self._trace.outermost():
            return self._trace.inputs.unknown_int(self._session)

    @cached_property
    def _influence(self) -> Storage:
        """Under differentiation, it depends on all that objects were given, and all that they give on it."""
        with self._trace.outermost():
            return Storage(self._trace.builder.constant(0, forms.HANDLE), ())

    # Calls

    def show(self, function: Function, /, *args: Any, label: str = "print", **keywords: Any) -> None:
        """For `print` and its kin."""
        self.call(function, args, keywords, reader=Reader.PRINTER, promise=forms.Ignored(), label=label)

    def call(
        self,
        function: Any,
        args: Sequence[Any],
        keywords: dict[str, Any],
        *,
        reader: Reader = Reader.LIBRARY,
        is_pure: bool = False,
        promise: forms.ResultForm | None = None,
        is_statement: bool = False,
        label: str | None = None,
    ) -> Any:
        """What `function` gives. One that `is_pure` may be tried on examples, and changes nothing outside."""
        trace, arguments, label = self._trace, Arguments(self._trace, reader), label or name_of(function)
        callee = arguments.copy(function) if reader is Reader.USER else Made(lambda: function)
        call = (
            callee,
            tuple(map(arguments.copy, args)),
            {name: arguments.copy(x) for name, x in keywords.items()},
        )
        planner = RecipePlanner(trace, for_tensors=False)
        recipe, values = planner.finish(
            planner.operand((*call, tuple(arguments.containers), tuple(arguments.arrays)))
        )
        is_harmless = is_pure and not arguments.has_callbacks and not purity.is_random(function)
        is_harmless &= not any(x.has_state_outside for x in arguments.objects)
        target = HostCall(
            label, user_line(), recipe, is_harmless, watches_arrays=reader is not Reader.PRINTER
        )
        target.opens_compounds = not trace.flow.retries.is_treated(COMPOUNDS_ON_THE_HOST)
        target.objects_share = target.watches_arrays and any(x.held_arrays for x in arguments.objects)
        if promise is not None:
            target.settle(Lesson((promise,)))
        else:
            target.objects = tuple(n for n, x in enumerate(args) if isinstance(stand_in_of(x), HostObject))
            arguments.positional = args
            key = call_stack(exactly=True), label, target.opens_compounds, *self._signature(values, arguments)
            if key not in self.lessons:
                tried = self._try(target, values, arguments) if is_pure else None
                self.lessons[key] = tried or Lesson((forms.Ignored(),) if is_statement else ())
            target.lessons = self.lessons
            target.settle(self.lessons[key])
            target.is_pure &= target.lesson.is_pure
        if reader is not Reader.PRINTER:
            target.catches = trace.unwinder.errors_that_matter()
        return self._emit(target, values, arguments, influences=reader is not Reader.PRINTER)

    def _signature(self, values: Sequence[Value], arguments: Arguments) -> Iterator[Hashable]:
        yield from ((x.dtype, self.examples.shape_of(x.handle)) for x in values)
        yield from (cast(Hashable, type(x.target)) for x in arguments.objects)

    def _emit(self, target: HostCall, values: list[Value], arguments: Arguments, *, influences: bool) -> Any:
        trace, written = self._trace, [arguments.originals[n] for n in target.written]
        target.extras = int(influences and bool(arguments.objects) and trace.scope.order > 0)
        gives = [*[(np.dtype(np.int64), ())] * bool(target.catches), *((x.dtype, x.shape) for x in written)]
        gives += [*target.result_types(), *[(forms.HANDLE, ())] * target.extras]
        operands = [self.session, *values, *([self._influence.current()] if target.extras else [])]
        self.targets.append(target)
        trace.frames.declare()
        results = list(trace.builder.emit(HostCallOp, operands, target=target.callback, gives=tuple(gives)))
        if target.extras:
            self._influence.write(results.pop())
        if target.catches:
            self._raise_in_turn(target, results.pop(0))
        if not target.forms:
            raise Unlearnt
        for array in written:
            array.write(results.pop(0))
        for each in arguments.objects:
            each.outdate(target.lesson.changed)
        into = Adoption(self, target, arguments, is_sized_freely=any(is_symbolic(*x.shape) for x in values))
        return (
            into.result(target.forms[0], results)
            if len(target.forms) == 1
            else into.one_of(results[0], results[1])
        )

    def _raise_in_turn(self, target: HostCall, status: Value) -> None:
        """The call's exception goes the way of a failing check's, through `try` and `with`."""
        for number, cls in enumerate(target.catches, 1):
            name = error_name(cls, partial(_reraised, cls))
            message = f"raised by {target.label} {{}}"
            self._trace.builder.emit(
                CheckOp, (status.not_equal(number), self.session), error=name, message=message
            )

    def internal(
        self, label: str, function: Callable[..., Any], operands: Sequence[Value], gives: Any
    ) -> Any:
        """A call of `function(session, *numbers)`, which the user cannot tell from none, and cannot fail."""

        def target(number: Any, *scalars: Any) -> tuple[Any, ...]:
            return tuple(function(Session.numbered(int(number)), *map(float, scalars)))

        operands, callback = [self.session, *operands], Callback(label, target)
        return TracingBuilder.emit(
            self._trace.builder, HostCallOp, operands, target=callback, gives=tuple(gives)
        )

    def positions(self, function: Function, argument: Any, size: int) -> Value:
        """For an order that only Python's own containers define."""
        promise = forms.ArrayForm(INDEX, (0,), False, np.zeros(1, INDEX), (size,))
        options: Any = {"reader": Reader.PRINTER, "is_pure": True, "label": "ordering"}
        return self.call(function, (argument,), {}, promise=promise, **options).read()

    # Learning from examples

    def _try(self, target: HostCall, values: Sequence[Value], arguments: Arguments) -> Lesson | None:
        trace = self._trace
        copies = {id(x.origin.value): x.example for x in arguments.objects if x.origin}
        if any(x.example is None for x in arguments.objects):
            return None
        context = [copies.get(id(origin.value), origin.value) for origin in trace.frames.context.values()]
        lease = Lease(session := Session(context))
        self.examples.known[self.session.handle] = np.array(lease.number)
        for each in (x for x in arguments.objects if not x.origin):
            self.examples.known[each.handle.read().handle] = np.array(session.add(each.example))
        arrays = [self.examples.of(x.handle) for x in values]
        with untraced(), rehearsing(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            function, *rest = target.recipe.run(session.context, arrays)
            monitor = purity.PurityMonitor(function, purity.refuse_users_code, allows_draws=True)
            with purity.keeping_generators():
                outcome = target.perform(monitor.call, *rest)
        target.calls, target.seconds = 0, 0.0
        if isinstance(outcome.error, CompileError) and not isinstance(outcome.error, purity.Impure):
            raise outcome.error
        if outcome.error is not None:
            return None
        form = target.form_of(outcome, is_real=False)
        effects = outcome.written, outcome.held, outcome.changed
        return Lesson((form,), *effects, is_guess=True, is_pure=not monitor.has_drawn)

    def raise_unless(self, holds: Value, kind: type[Exception], make: Function, args: Sequence[Any]) -> None:
        self.show(partial(_set_aside, make), PythonScalar.holding(self.session), *args, label=kind.__name__)
        name = error_name(kind, partial(_reraised, kind))
        self._trace.builder.emit(CheckOp, (holds, self.session), error=name, message="raised {}")

    # Loops

    def loop_steps(self, roots: Callable[[], list[Any]]) -> Callable[[], AbstractContextManager[None]]:
        """A step drops the objects that were made since the loop began, unless the roots lead to them."""
        trace, place = self._trace, (self._trace.scope, self._trace.builder.block)

        @cache
        def mark() -> Value:
            with trace.inside(*place):
                return self.internal(
                    "mark", lambda session: [np.array(session.mark())], [], [(forms.HANDLE, ())]
                )[0]

        def release(*given: Any) -> tuple[()]:
            Session.release(*given)
            return ()

        @contextmanager
        def step() -> Iterator[None]:
            before = self.objects_made
            yield
            if self.objects_made > before:
                found = map(stand_in_of, heap.stand_ins_in(roots()))
                handles = [x.handle for x in found if isinstance(x, HostObject) and not x.origin]
                live = [x.read() for x in handles if not x.storage.stale]
                self.internal("release", release, [mark(), *live], [])

        return step

    # For the plan

    @property
    def may_be_surprised(self) -> bool:
        return any(x.lessons is not None for x in self.targets)

    @property
    def has_holes(self) -> bool:
        return not all(x.forms for x in self.targets)

    @property
    def is_pure(self) -> bool:
        written = any(storage.written for storage in self._trace.inputs.buffers)
        return not (written or self.generators) and all(x.is_pure for x in self.targets)

    def guard(self) -> None:
        if self.may_be_surprised:
            self._trace.recorder.guard(HasLength(Constant(self.lessons.surprises), self._surprises))

    def open_session(self) -> None:
        """Adds the steps for that to the plan."""
        if self._session is None and not self.generators:
            return
        trace, recorder = self._trace, self._trace.recorder
        written = [x.origin for storage, x in trace.inputs.buffers.items() if storage.written]
        groups = trace.frames.context.values(), self.generators, written if self.may_be_surprised else ()
        lease = recorder.call(open_session, *(recorder.pack(x.operand for x in group) for group in groups))
        if self._session is not None:
            assert isinstance(self._session.operand, Register)
            recorder.steps.append(Fetch(self._session.operand, Accessor.ATTRIBUTE, lease, Constant("number")))

    @contextmanager
    def rehearsal(self) -> Iterator[dict[Origin, int]]:
        """Lets the program run without effects. Gives what to pass for its session and its generators."""
        originals = [x.value for x in self.generators]
        copies = dict(zip(map(id, originals), map(copy.deepcopy, originals), strict=True))
        context = [copies.get(id(x.value), x.value) for x in self._trace.frames.context.values()]
        lease = Lease(session := Session(context))
        given = {x: session.borrow(copies[id(y.value)]) for x, y in self._trace.inputs.addresses.items()}
        with rehearsing():
            yield given | ({self._session: lease.number} if self._session else {})


def _set_aside(make: Function, number: int, *args: Any) -> None:
    Session.numbered(number).raised = make(*args)


def _reraised(cls: type[Exception], message: str) -> Exception:
    *_, number = message.split()
    if number.isdigit() and (error := Session.numbered(int(number)).raised) is not None:
        return error
    made = cls.__new__(cls)
    made.args = (message.rpartition(" ")[0],)
    return made


class Adoption:
    """Turns the results of one host call into stand-ins."""

    def __init__(
        self, host: HostCalls, target: HostCall, arguments: Arguments, *, is_sized_freely: bool
    ) -> None:
        """If the arguments' sizes are symbolic, the result's need not stay as they were seen."""
        self._host, self._trace, self._target, self._arguments = host, host._trace, target, arguments
        self._is_sized_freely = is_sized_freely
        self.originals, self.positional = arguments.originals, arguments.positional
        self.arrays: list[Tracer] = []
        self._objects: list[HostObject] = []

    def result(self, form: forms.ResultForm, values: Sequence[Value]) -> Any:
        session = Session().close()
        with suppress(Exception):
            examples = list(form.arrays(form.example(), session))
            self._host.examples.known |= dict(zip((x.handle for x in values), examples, strict=True))
        session.close()
        result = form.adopt(iter(values), self)
        held = [self.originals[n] for n in self._target.lesson.held]
        for each in self._objects:
            each.hold([*held, *(x for other in self._arguments.objects for x in other.held_arrays)])
        for array in held if any(x.storage.exported for x in self.arrays) else ():
            array.storage.exported = True
        return result

    def one_of(self, position: Value, handle: Value, first: int = 0) -> Any:
        """A branch for each form."""
        form = self._target.forms[first]

        def unpack() -> Any:
            def arrays(session: Session, handle: float) -> Any:
                return form.arrays(session.take(handle), session)

            return self.result(form, self._host.internal("unpack", arrays, [handle], form.types()))

        if first == len(self._target.forms) - 1:
            return unpack()
        others = partial(self.one_of, position, handle, first + 1)
        return self._trace.branch(PythonScalar.holding(position.equal(first)), unpack, others)

    def fetch(self, handle: Value, lengths: Sequence[Value], seen: Any, fixed: Sequence[int | None]) -> Value:
        sizes, shape = self._trace.data_sizes, []
        for length, usual, known in zip_longest(lengths, seen.shape, fixed):
            number = assume_between(length, 0, LARGEST_SIZE)
            complaint = (
                f"Tenfold compiled this for {usual} elements from {self._target.label}, which gave {{}}"
            )
            if known is not None:
                shape.append(known)
            elif fixed or self._is_sized_freely:
                shape.append(sizes.size_for(number, usual=usual))
            else:
                shape.append(sizes.nearly_fixed(number, usual, complaint))
        gives = [(seen.dtype, tuple(shape))]
        (array,) = self._host.internal("fetch", lambda session, at: [session.take(at)], [handle], gives)
        if self._host.examples.shape_of(array.handle) == seen.shape:
            self._host.examples.known[array.handle] = seen
        return array

    def object(self, form: forms.ObjectForm, values: Sequence[Value]) -> Any:
        self._host.objects_made += 1
        parts = tuple(map(PythonScalar.holding, values))
        self._objects.append(HostObject(self._trace.outside, form.seen, parts, is_real=form.is_real))
        return self._objects[-1].proxy
