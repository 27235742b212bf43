"""What `tenfold.extend` promises to the authors of passes and of back ends."""

import numpy as np

import tenfold
from tenfold import extend


class AddToSubtract(extend.RewritePass):
    name = "add-to-subtract"

    def rewrite(self, builder, op, operands):
        is_sum = isinstance(op, extend.ten.ELEMENTWISE["add"])
        return operands[0] - operands[1] if is_sum and extend.scalar_constant(operands[1]) == 3 else None


def test_a_pass_needs_only_public_names():
    compiled = tenfold.compile(lambda x: x + 3, passes=[AddToSubtract()])
    assert compiled(np.arange(2.0)).tolist() == [-3.0, -2.0]


def test_a_back_end_can_have_some_of_its_code_guarded():
    settings, seen = {"scale": 2.0}, []

    def scaled(x):
        return x * settings["scale"]

    def framework(x):
        seen.append((extend.is_tracing(), isinstance(x, extend.Tracer)))
        return extend.active_capture().call(scaled, x)

    compiled = extend.always_compiled(extend.Unguarded(framework))
    assert compiled(np.ones(1)) == 2
    settings["scale"] = 5.0
    assert compiled(np.ones(1)) == 5
    assert seen == [(True, True)]
    assert not extend.is_tracing()
    assert extend.active_capture() is None
