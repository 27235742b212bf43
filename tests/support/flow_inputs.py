"""Data that takes each way through the loops and branches of the flow tests."""

from dataclasses import dataclass

import numpy as np

X = np.array([3.0, -1, 4, -1.5, 5, -9, 2, 6])
INPUTS = (X, -X, np.abs(X), -np.abs(X))


@dataclass
class State:
    total: float
    x: np.ndarray
