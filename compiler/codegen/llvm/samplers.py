"""Native code for `ten.draw`: one function for each sampler, which draws one number from a generator's state.

NumPy exports the C distributions of `Generator`. Those of `RandomState`, whose streams NumPy has frozen, and
Python's Mersenne Twister are written here.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from llvmlite import ir

from tenfold.dialects.ten.routines import ROUTINES
from tenfold.dialects.ten.routines.sampling import PREFIX, DrawRoutine
from tenfold.runtime.foreign import GAUSS, HAS_GAUSS, SAMPLER_PREFIX
from tenfold.runtime.scaffold import (
    I1,
    I8,
    I32,
    I64,
    PTR,
    VOID,
    advance,
    call,
    call_pointer,
    counted,
    define,
    forever,
    i32,
    i64,
    stack_array,
)

_F64 = ir.DoubleType()
_TYPES = {"d": _F64, "f": ir.FloatType(), "q": I64}
_NEXT_DOUBLE = 3
"""The word of a `bitgen_t` that points at this function. The first points at its argument."""
_BINOMIAL_BYTES = 256
"""Room for a `binomial_t`, in which NumPy keeps what it has computed for the last parameters."""
_WORDS, _MIDDLE = 624, 397

Vector = tuple[ir.Value, ir.Value]
"""Its first element's address, and its stride in elements."""


def emit_draws(
    code: ir.IRBuilder, routine: str, state: ir.Value, count: ir.Value, vectors: list[Vector]
) -> None:
    """The last of the vectors takes the draws, and the others hold their parameters."""
    sampler, (family, name) = ROUTINES[routine], routine.removeprefix(PREFIX).split(".")
    assert isinstance(sampler, DrawRoutine)
    kinds = [_TYPES[letter] for letter in sampler.takes + sampler.gives]

    def place(number: int, index: ir.Value) -> ir.Value:
        first, stride = vectors[number]
        return advance(code, first, code.mul(index, stride), kinds[number])

    if name == "permutation":
        _permute(code, state, count, lambda index: place(-1, index))
        return
    function = _function(code.module, family, name, kinds)
    with counted(code, 0, count) as loop:
        given = [code.load(place(n, loop.index), typ=kind) for n, kind in enumerate(kinds[:-1])]
        code.store(code.call(function, [state, *given]), place(-1, loop.index))


def _permute(
    code: ir.IRBuilder, state: ir.Value, count: ir.Value, place: Callable[[ir.Value], ir.Value]
) -> None:
    """Fisher and Yates's shuffle of `arange(count)`, from the last element down."""
    with counted(code, 0, count) as loop:
        code.store(loop.index, place(loop.index))
    with counted(code, 1, count) as loop:
        last = code.sub(count, loop.index)
        places = place(last), place(call(code, f"{SAMPLER_PREFIX}random_interval", I64, [state, last]))
        for value, other in zip([code.load(x, typ=I64) for x in places], places[::-1], strict=True):
            code.store(value, other)


def _function(module: ir.Module, family: str, name: str, kinds: Sequence[ir.Type]) -> ir.Function:
    if (symbol := f"{PREFIX}{family}.{name}") not in module.globals:
        writer = _Writer(define(module, symbol, kinds[-1], [PTR, *kinds[:-1]]), family)
        parameters = writer.code.function.args[1:]
        own = getattr(writer, f"{family}_{name}", None) or getattr(writer, f"any_{name}", None)
        result = own(*parameters) if own else writer.numpy(_C_NAMES.get(name, name), *parameters)
        writer.code.ret(result.value if isinstance(result, _Real) else result)
        if len(writer.code.function.blocks) == 1:
            writer.code.function.attributes.add("alwaysinline")
    return module.globals[symbol]


_C_NAMES = {"random_f": "standard_uniform_f"}


class _Real:
    """A double, with operators that emit code."""

    def __init__(self, code: ir.IRBuilder, value: ir.Value) -> None:
        self.code, self.value = code, value

    def _other(self, x: "_Real | float") -> ir.Value:
        return x.value if isinstance(x, _Real) else _F64(x)

    def _apply(self, instruction: str, a: "_Real | float", b: "_Real | float") -> "_Real":
        return _Real(self.code, getattr(self.code, instruction)(self._other(a), self._other(b)))

    def __add__(self, other: "_Real | float") -> "_Real":
        return self._apply("fadd", self, other)

    def __sub__(self, other: "_Real | float") -> "_Real":
        return self._apply("fsub", self, other)

    def __rsub__(self, other: float) -> "_Real":
        return self._apply("fsub", other, self)

    def __mul__(self, other: "_Real | float") -> "_Real":
        return self._apply("fmul", self, other)

    def __truediv__(self, other: "_Real | float") -> "_Real":
        return self._apply("fdiv", self, other)

    def __rtruediv__(self, other: float) -> "_Real":
        return self._apply("fdiv", other, self)

    def __neg__(self) -> "_Real":
        return _Real(self.code, self.code.fneg(self.value))

    def compare(self, relation: str, other: "_Real | float") -> ir.Value:
        return self.code.fcmp_ordered(relation, self.value, self._other(other))

    def apply(self, function: str, *others: "_Real") -> "_Real":
        """The C library's, which NumPy calls too. A last bit may decide whether a draw is accepted."""
        operands = [self.value, *(x.value for x in others)]
        return _Real(self.code, call(self.code, f"llvm.{function}.f64", _F64, operands))


class _Writer:
    """Writes the body of one sampler. A method's name is the family, or `any`, and the sampler's name."""

    def __init__(self, code: ir.IRBuilder, family: str) -> None:
        self.code, self._family, self._state = code, family, code.function.args[0]

    def numpy(self, name: str, *parameters: ir.Value) -> ir.Value:
        kind = self.code.function.return_value.type
        return call(self.code, f"{SAMPLER_PREFIX}random_{name}", kind, [self._state, *parameters])

    def _draw(self, name: str, *parameters: _Real) -> _Real:
        function = _function(self.code.module, self._family, name, [_F64] * (len(parameters) + 1))
        return _Real(self.code, self.code.call(function, [self._state, *(x.value for x in parameters)]))

    def _real(self, value: ir.Value) -> _Real:
        return _Real(self.code, value)

    def _give_if(self, condition: ir.Value, result: Callable[[], _Real]) -> None:
        with self.code.if_then(condition):
            self.code.ret(result().value)

    @contextmanager
    def _until_given(self) -> Iterator[None]:
        with forever(self.code):
            yield
        self.code.unreachable()

    # Both of NumPy's kinds of generator

    def any_random(self) -> ir.Value:
        code = self.code
        own, function = (code.load(advance(code, self._state, n, PTR), typ=PTR) for n in (0, _NEXT_DOUBLE))
        return call_pointer(code, function, _F64, [own])

    def any_laplace(self) -> ir.Value:
        return self.numpy("laplace", _F64(0), _F64(1))

    def any_logistic(self) -> ir.Value:
        return self.numpy("logistic", _F64(0), _F64(1))

    def any_gumbel(self) -> ir.Value:
        return self.numpy("gumbel", _F64(0), _F64(1))

    def any_integers(self, low: ir.Value, high: ir.Value) -> ir.Value:
        """`RandomState` rejects masked bits, and `Generator` multiplies as Lemire does."""
        code = self.code
        span = code.sub(high, low)
        mask = code.lshr(i64(-1), call(code, "llvm.ctlz.i64", I64, [code.or_(span, i64(1)), I1(0)]))
        return self.numpy("bounded_uint64", low, span, mask, i32(int(self._family == "legacy")))

    def generator_binomial(self, n: ir.Value, p: ir.Value) -> ir.Value:
        memory = stack_array(self.code, _BINOMIAL_BYTES, align=8)
        self.code.store(i32(0), memory)
        return self.numpy("binomial", p, n, memory)

    # RandomState

    def legacy_binomial(self, n: ir.Value, p: ir.Value) -> ir.Value:
        """Unlike `Generator`, it draws a number even where there can be no success."""
        code = self.code
        with code.if_then(code.or_(code.icmp_signed("==", n, i64(0)), self._real(p).compare("==", 0))):
            self._draw("random")
        return self.generator_binomial(n, p)

    def legacy_standard_exponential(self) -> _Real:
        return -(1 - self._draw("random")).apply("log")

    def legacy_standard_normal(self) -> _Real:
        """Marsaglia's polar method. It gives two numbers, and the generator keeps one for the next draw."""
        code = self.code
        has_spare, spare = (advance(code, self._state, offset, I8) for offset in (HAS_GAUSS, GAUSS))
        with code.if_then(code.icmp_signed("!=", code.load(has_spare, typ=I32), i32(0))):
            kept = code.load(spare, typ=_F64)
            code.store(i32(0), has_spare)
            code.store(_F64(0), spare)
            code.ret(kept)
        with forever(code) as leave_if:
            x, y = (self._draw("random") * 2 - 1 for _ in range(2))
            radius = x * x + y * y
            leave_if(code.and_(radius.compare("<", 1), radius.compare("!=", 0)))
        factor = (radius.apply("log") * -2 / radius).apply("sqrt")
        code.store((factor * x).value, spare)
        code.store(i32(1), has_spare)
        return factor * y

    def legacy_standard_cauchy(self) -> _Real:
        return self._draw("standard_normal") / self._draw("standard_normal")

    def legacy_standard_t(self, degrees: ir.Value) -> _Real:
        normal, half = self._draw("standard_normal"), self._real(degrees) / 2
        return half.apply("sqrt") * normal / self._draw("standard_gamma", half).apply("sqrt")

    def legacy_standard_gamma(self, parameter: ir.Value) -> _Real:
        """Rejection from an exponential for a shape under 1, and else Marsaglia and Tsang's method."""
        code, shape = self.code, self._real(parameter)
        self._give_if(code.fcmp_unordered("uno", parameter, parameter), lambda: shape)
        self._give_if(shape.compare("==", 0), lambda: shape * 0)
        self._give_if(shape.compare("==", 1), lambda: self._draw("standard_exponential"))
        with code.if_then(shape.compare("<", 1)), self._until_given():
            u, v = self._draw("random"), self._draw("standard_exponential")
            is_low = u.compare("<=", 1 - shape)
            excess = self._real(code.select(is_low, _F64(0), (-((1 - u) / shape).apply("log")).value))
            base = self._real(code.select(is_low, u.value, (1 - shape + shape * excess).value))
            x = base.apply("pow", 1 / shape)
            self._give_if(x.compare("<=", v + excess), lambda: x)
        d = shape - 1 / 3
        c = 1 / (d * 9).apply("sqrt")
        with forever(code) as accept_if:
            with forever(code) as leave_if:
                x = self._draw("standard_normal")
                v = c * x + 1
                leave_if(v.compare(">", 0))
            v, u = v * v * v, self._draw("random")
            accept_if(u.compare("<", 1 - (x * x) * 0.0331 * (x * x)))
            accept_if(u.apply("log").compare("<", x * 0.5 * x + d * (1 - v + v.apply("log"))))
        return d * v

    def legacy_beta(self, first: ir.Value, second: ir.Value) -> _Real:
        """Jöhnk's method if both parameters are small, and else a ratio of gammas."""
        code, a, b = self.code, self._real(first), self._real(second)
        with code.if_then(code.and_(a.compare("<=", 1), b.compare("<=", 1))), self._until_given():
            u, v = self._draw("random"), self._draw("random")
            x = u.apply("pow", 1 / a)
            total = x + v.apply("pow", 1 / b)
            with code.if_then(total.compare("<=", 1)):
                self._give_if(total.compare(">", 0), lambda: x / total)
                # Both powers have underflowed.
                logs = u.apply("log") / a, v.apply("log") / b
                x, y = (each - logs[0].apply("maxnum", logs[1]) for each in logs)
                code.ret((x - (x.apply("exp") + y.apply("exp")).apply("log")).apply("exp").value)
        x = self._draw("standard_gamma", a)
        return x / (x + self._draw("standard_gamma", b))

    # Python's generator, whose state is an i32 position and then the words

    def python_random(self) -> _Real:
        code = self.code
        high, low = (code.lshr(self._word(), i64(dropped)) for dropped in (5, 6))
        return self._real(code.sitofp(code.or_(code.shl(high, i64(26)), low), _F64)) * 2.0**-53

    def python_getrandbits(self, bits: ir.Value) -> ir.Value:
        code = self.code
        with code.if_then(code.icmp_signed("==", bits, i64(0))):
            code.ret(bits)
        low = self._word()
        with code.if_then(code.icmp_signed("<=", bits, i64(32))):
            code.ret(code.lshr(low, code.sub(i64(32), bits)))
        return code.or_(low, code.shl(code.lshr(self._word(), code.sub(i64(64), bits)), i64(32)))

    def python__randbelow(self, n: ir.Value) -> ir.Value:
        code = self.code
        bits = code.sub(i64(64), call(code, "llvm.ctlz.i64", I64, [n, I1(0)]))
        with forever(code) as leave_if:
            drawn = code.call(
                _function(code.module, "python", "getrandbits", [I64, I64]), [self._state, bits]
            )
            leave_if(code.icmp_unsigned("<=", drawn, code.sub(n, i64(1))))
        return drawn

    def _word(self) -> ir.Value:
        code, state = self.code, self._state
        position = code.load(state, typ=I32)
        is_spent = code.icmp_unsigned(">=", position, i32(_WORDS))
        with code.if_then(is_spent, likely=False):
            code.call(_twist(code.module), [advance(code, state, 1, I32)])
        following = code.add(code.select(is_spent, i32(0), position), i32(1))
        code.store(following, state)
        y = code.load(advance(code, state, code.zext(following, I64), I32), typ=I32)
        y = code.xor(y, code.lshr(y, i32(11)))
        y = code.xor(y, code.and_(code.shl(y, i32(7)), i32(0x9D2C5680)))
        y = code.xor(y, code.and_(code.shl(y, i32(15)), i32(0xEFC60000)))
        return code.zext(code.xor(y, code.lshr(y, i32(18))), I64)


def _twist(module: ir.Module) -> ir.Function:
    """Makes the next 624 words of Matsumoto and Nishimura's MT19937."""
    if "twist" not in module.globals:
        code = define(module, "twist", VOID, [PTR])
        (words,) = code.function.args
        for start, stop, following, middle in (
            (0, _WORDS - _MIDDLE, 1, _MIDDLE),
            (_WORDS - _MIDDLE, _WORDS - 1, 1, _MIDDLE - _WORDS),
            (_WORDS - 1, _WORDS, 1 - _WORDS, _MIDDLE - _WORDS),
        ):
            with counted(code, start, stop) as loop:
                here = advance(code, words, loop.index, I32)
                own, later, far = (
                    code.load(advance(code, here, n, I32), typ=I32) for n in (0, following, middle)
                )
                y = code.or_(code.and_(own, i32(0x80000000)), code.and_(later, i32(0x7FFFFFFF)))
                odd = code.and_(code.neg(code.and_(y, i32(1))), i32(0x9908B0DF))
                code.store(code.xor(code.xor(far, code.lshr(y, i32(1))), odd), here)
        code.ret_void()
    return module.globals["twist"]
