"""Recurrent layers. In a compiled step each is one loop, whose code does not grow with the sequence."""

from typing import Any

from keras.src import tree

import tenfold.numpy as tnp
from keras_tenfold.src.ops import adapting
from keras_tenfold.src.ops.adapting import Op
from keras_tenfold.src.ops.core import scan
from keras_tenfold.src.ops.numpy import add, matmul
from keras_tenfold.src.tensors import convert_to_tensor, convert_tree


def rnn(
    step_function: Op,
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: int | None = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> tuple[Any, Any, Any]:
    """The last output, all outputs in the order of the steps, and the last states.

    As on Keras's other back ends, a masked step gives the first state, taken for the previous output.
    With `unroll`, which changes nothing else, it gives the previous output itself, or zeros at the start.
    """

    def swap_time(x: Any) -> Any:
        return x if time_major else tnp.swapaxes(x, 0, 1)

    def in_order(x: Any) -> Any:
        return swap_time(x)[::-1] if go_backwards else swap_time(x)

    def step(states: Any, row: Any) -> tuple[Any, Any]:
        output, following = step_function(row[0], [*states, *constants] if constants else states)
        following = tree.pack_sequence_as(states, tree.flatten(following))
        if mask is None:
            return following, (output, None)
        return _choose(row[1], following, states), (output, None if unroll else _as_output(states, output))

    def fill_gap(previous: Any, row: Any) -> tuple[Any, Any]:
        output = _choose(row[1], row[0], previous)
        return previous if zero_output_for_mask else output, output

    inputs = tree.map_structure(in_order, convert_tree(inputs))
    if mask is not None:
        mask = in_order(convert_to_tensor(mask, "bool"))
        mask = tnp.any(mask, axis=tuple(range(2, mask.ndim)))
    states, (outputs, held) = scan(step, initial_states, (inputs, mask))
    if held is not None and not zero_output_for_mask:
        outputs = tnp.where(mask.reshape(*mask.shape, *[1] * (outputs.ndim - 2)), outputs, held)
    elif mask is not None:
        _, outputs = scan(
            fill_gap, tree.map_structure(lambda x: tnp.zeros_like(x[0]), outputs), (outputs, mask)
        )
    last = tree.map_structure(lambda x: x[-1], outputs)
    return last, tree.map_structure(lambda x: swap_time(x if return_all_outputs else x[-1:]), outputs), states


def _as_output(states: Any, output: Any) -> Any:
    """The first state, of the last cell if they are stacked. None unless it can stand for `output`."""
    first = tree.flatten(states[-1] if states and tree.is_nested(states[0]) else states)[:1]
    fits = first and not tree.is_nested(output) and first[0].shape == output.shape
    return convert_to_tensor(first[0], output.dtype) if fits else None


def _choose(is_present: Any, new: Any, old: Any) -> Any:
    def choose(x: Any, y: Any) -> Any:
        return tnp.where(is_present.reshape(-1, *[1] * (x.ndim - 1)), x, y)

    return tree.map_structure(choose, new, old)


def lstm(
    inputs: Any,
    initial_state_h: Any,
    initial_state_c: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Op,
    recurrent_activation: Op,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
) -> tuple[Any, Any, Any]:
    """Multiplies all the steps' inputs at once, before the loop."""
    if mask is not None:
        # Keras does not say here what a masked step should give. It falls back on `rnn`.
        raise adapting.refusal("A fused LSTM with a mask")

    def cell(gates: Any, memory: Any) -> list[Any]:
        admit, keep, candidate, show = tnp.split(gates, 4, -1)
        memory = recurrent_activation(keep) * memory + recurrent_activation(admit) * activation(candidate)
        return [recurrent_activation(show) * activation(memory), memory]

    def advance(output: Any, memory: Any, projected: Any) -> list[Any]:
        return [projected + matmul(output, recurrent_kernel), memory]

    # A backward pass keeps each step's carry, and computes the rest again. With the gates as the carry, that
    # rest holds no product.
    def step(carry: list[Any], projected: Any) -> tuple[list[Any], Any]:
        output, memory = cell(*carry)
        return advance(output, memory, projected), output if return_sequences else None

    def project(x: Any) -> Any:
        return matmul(x, kernel) if bias is None else add(matmul(x, kernel), bias)

    inputs = tnp.swapaxes(convert_to_tensor(inputs), 0, 1)[:: -1 if go_backwards else 1]
    start = advance(initial_state_h, initial_state_c, project(inputs[0]))
    carry, earlier = scan(step, start, project(inputs[1:]))
    output, memory = cell(*carry)
    outputs = tnp.concatenate([earlier, output[None]]) if return_sequences else output[None]
    return output.copy(), tnp.swapaxes(outputs, 0, 1), [output, memory]


def cudnn_ok(*args: Any, **keywords: Any) -> bool:
    return False


# When these refuse, Keras runs the layers one by one, through `rnn` or `lstm`.
globals().update(adapting.unsupported("keras.backend.rnn", "bidirectional_gru bidirectional_lstm gru"))
