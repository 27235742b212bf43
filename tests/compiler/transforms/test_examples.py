"""Each example checks its own result."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("digits_mlp", "after 1 compilation"),
        ("digits_convnet", "after 1 compilation"),
        ("fit_ode", "Fitted rates"),
        ("gaussian_process", "agree"),
        ("per_example_gradients", "agree"),
        ("vqe", "By the circuit"),
    ],
)
def test_example(name, says, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]()
    assert says in capsys.readouterr().out
