"""The base class that Keras gives every layer."""

from typing import Any

from tenfold.extend import untraced


class BackendLayer:
    build: Any

    def __init__(self) -> None:
        # A layer is often built inside a trace. A table that it computes and keeps must outlast that.
        self.build = untraced()(self.build)
