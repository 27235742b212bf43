"""`fit`, `evaluate` and `predict`. Each step is one compiled function, which updates variables in place."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend import config
from keras.src.backend.common import KerasTensor, get_keras_mask, set_keras_mask
from keras.src.callbacks import CallbackList
from keras.src.optimizers import Optimizer
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight
from keras.src.trainers.epoch_iterator import EpochIterator
from keras.src.trainers.trainer import BaseTrainer
from keras.src.utils.python_utils import pythonify_logs
from keras.src.utils.traceback_utils import filter_traceback

import tenfold
from keras_tenfold.src.ops.core import Flat
from keras_tenfold.src.staging import CompiledStep, compute_output_spec, staged
from keras_tenfold.src.tensors import common_dtype, convert_tree, substituted

Logs = dict[str, Any]


class Trainer(BaseTrainer):
    def __init__(self) -> None:
        super().__init__()
        self.train_function: Any = None
        self.test_function: Any = None
        self.predict_function: Any = None

    # The steps, which a model may override

    def train_step(self, data: Any) -> Logs:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        if weights := self.trainable_weights:
            y_pred, gradients = self._predictions_and_gradients(weights, x, y, sample_weight)
            self.optimizer.apply(gradients, weights)
        else:
            warnings.warn("The model has no trainable weights.", stacklevel=2)
            y_pred, _ = self._predictions_and_loss(x, y, sample_weight, training=True)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def test_step(self, data: Any) -> Logs:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred, _ = self._predictions_and_loss(x, y, sample_weight, training=False)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def predict_step(self, data: Any) -> Any:
        return self._predictions(unpack_x_y_sample_weight(data)[0], training=False)

    def _predictions(self, x: Any, *, training: bool) -> Any:
        return self(x, training=training) if self._call_has_training_arg else self(x)

    def _predictions_and_loss(self, x: Any, y: Any, sample_weight: Any, *, training: bool) -> tuple[Any, Any]:
        y_pred = self._predictions(x, training=training)
        loss = self._compute_loss(x=x, y=y, y_pred=y_pred, sample_weight=sample_weight, training=training)
        batch_size = next(leaf for leaf in tree.flatten(x) if leaf is not None).shape[0]
        self._loss_tracker.update_state(loss, sample_weight=batch_size)
        return y_pred, loss

    def _predictions_and_gradients(self, weights: list[Any], *batch: Any) -> tuple[Any, list[Any]]:
        outputs = Flat()

        def objective(values: list[Any], batch: Any) -> tuple[Any, Any]:
            with substituted(weights, values):
                y_pred, loss = self._predictions_and_loss(*batch, training=True)
            self._clear_losses()
            leaves = outputs.take(y_pred)
            return self.optimizer.scale_loss(loss), (leaves, [get_keras_mask(x) for x in leaves])

        def differentiate(batch: Any) -> Any:
            return tenfold.grad(objective, has_aux=True)([weight.traced() for weight in weights], batch)

        gradients, (leaves, masks) = staged(differentiate, batch)
        for leaf, mask in zip(leaves, masks, strict=True):
            set_keras_mask(leaf, mask)
        return outputs.pack(leaves), gradients

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            self.train_function = self._runner(self.train_step)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            self.test_function = self._runner(self.test_step)

    def make_predict_function(self, force: bool = False) -> None:
        if force or self.predict_function is None:
            self.predict_function = self._runner(self.predict_step)

    def _runner(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A function of one batch of NumPy arrays."""
        if self.run_eagerly or not self.jit_compile:
            return lambda batch: step(convert_tree(batch))

        def traced(batch: Any) -> Any:
            try:
                return step(batch)
            finally:
                # What the layers gave to `add_loss` is of no use after the trace.
                self._clear_losses()

        return CompiledStep(traced)

    # Whole data sets

    @filter_traceback
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        if (most := config.max_epochs()) and most < epochs:
            warnings.warn(f"Limiting epochs to {most}", stacklevel=2)
            epochs = most
        if validation_split and validation_data is None:
            split = array_slicing.train_validation_split((x, y, sample_weight), validation_split)
            (x, y, sample_weight), validation_data = split
        batches = self._batches(x, y, sample_weight, batch_size, steps_per_epoch, shuffle, class_weight)
        self._build_for(batches)
        self.make_train_function()
        callbacks = self._callbacks(callbacks, verbose, batches, epochs, add_history=True)

        logs: Logs = {}
        self.stop_training = False
        callbacks.on_train_begin()
        for epoch in range(self._initial_epoch or initial_epoch, epochs):
            self.reset_metrics()
            callbacks.on_epoch_begin(epoch)
            logs = self._final_logs(self._run("train", batches, callbacks, "stop_training"))
            if validation_data is not None and self._should_eval(epoch, validation_freq):
                val_x, val_y, val_weight = unpack_x_y_sample_weight(validation_data)
                found = self.evaluate(
                    x=val_x,
                    y=val_y,
                    sample_weight=val_weight,
                    batch_size=validation_batch_size or batch_size,
                    steps=validation_steps,
                    callbacks=callbacks,
                    return_dict=True,
                )
                logs |= {f"val_{name}": value for name, value in found.items()}
            callbacks.on_epoch_end(epoch, logs)
            if self.stop_training:
                break
        if isinstance(self.optimizer, Optimizer) and epochs > 0:
            self.optimizer.finalize_variable_values(self.trainable_weights)
        callbacks.on_train_end(logs)
        return self.history

    @filter_traceback
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("evaluate")
        batches = self._batches(x, y, sample_weight, batch_size, steps)
        self._build_for(batches)
        self.make_test_function()
        callbacks = self._callbacks(callbacks, verbose, batches)
        self.stop_evaluating = False
        callbacks.on_test_begin()
        self.reset_metrics()
        logs = self._final_logs(self._run("test", batches, callbacks, "stop_evaluating"))
        callbacks.on_test_end(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @filter_traceback
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        batches = self._batches(x, None, None, batch_size, steps)
        if self._is_unbuilt():
            for _, _, group in batches:
                self._build_layers(group[0])
                break
            batches.reset()
        self.make_predict_function()
        callbacks = self._callbacks(callbacks, verbose, batches)
        self.stop_predicting = False
        callbacks.on_predict_begin()
        outputs = list(self._run("predict", batches, callbacks, "stop_predicting"))
        callbacks.on_predict_end()
        if not outputs:
            raise ValueError("`predict` was given no data.")
        return _joined(outputs)

    def _batches(self, *data: Any) -> EpochIterator:
        return EpochIterator(*data, steps_per_execution=self.steps_per_execution)

    def _build_for(self, batches: EpochIterator) -> None:
        self._symbolic_build(iterator=batches)
        batches.reset()

    def _is_unbuilt(self) -> bool:
        return self.predict_function is None and not all(layer.built for layer in self._flatten_layers())

    def _build_layers(self, batch: Any) -> None:
        inputs = tree.map_structure(
            lambda x: None if x is None else KerasTensor(x.shape, common_dtype(x)), batch
        )
        compute_output_spec(self.predict_step, inputs)

    def _callbacks(
        self, callbacks: Any, verbose: Any, batches: EpochIterator, epochs: int = 1, **more: Any
    ) -> Any:
        if isinstance(callbacks, CallbackList):
            return callbacks
        settings = {"verbose": verbose, "epochs": epochs, "steps": batches.num_batches}
        return CallbackList(callbacks, add_progbar=verbose != 0, model=self, **settings, **more)

    def _run(self, mode: str, batches: EpochIterator, callbacks: Any, stop: str) -> Iterator[Any]:
        """One epoch, or until the attribute `stop` is set. Gives the result of each execution."""
        begin, end = (getattr(callbacks, f"on_{mode}_batch_{event}") for event in ("begin", "end"))
        for first, last, group in batches:
            begin(first)
            results = list(map(getattr(self, f"{mode}_function"), group))
            result = _joined(results) if mode == "predict" else results[-1]
            end(last, {"outputs": result} if mode == "predict" else result)
            yield result
            if getattr(self, stop):
                break

    def _final_logs(self, steps: Iterator[Logs]) -> Logs:
        last = deque(steps, maxlen=1)
        return pythonify_logs(self._get_metrics_result_or_logs(last[0] if last else {}))

    # Single batches

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("train_on_batch")
        if class_weight is not None:
            if sample_weight is not None:
                raise ValueError("Give `sample_weight` or `class_weight`, not both.")
            sample_weight = data_adapter_utils.class_weight_to_sample_weights(y, class_weight)
        return self._on_batch("train", (x, y, sample_weight), return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        self._assert_compile_called("test_on_batch")
        return self._on_batch("test", (x, y, sample_weight), return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        batch = _as_arrays(data_adapter_utils.pack_x_y_sample_weight(x))
        if self._is_unbuilt():
            self._build_layers(batch)
        self.make_predict_function()
        return _as_arrays(self.predict_function(batch))

    def _on_batch(self, mode: str, batch: Any, return_dict: bool) -> Any:
        batch = _as_arrays(data_adapter_utils.pack_x_y_sample_weight(*batch))
        if getattr(self, f"{mode}_function") is None:
            self._symbolic_build(data_batch=batch)
            getattr(self, f"make_{mode}_function")()
        self.reset_metrics()
        logs = pythonify_logs(getattr(self, f"{mode}_function")(batch))
        return logs if return_dict else self._flatten_metrics_in_order(logs)


def _as_arrays(structure: Any) -> Any:
    return tree.map_structure(lambda x: None if x is None else np.asarray(x), structure)


def _joined(outputs: list[Any]) -> Any:
    """The predictions for successive batches, as those for one."""
    if len(outputs) == 1:
        return _as_arrays(outputs[0])
    return tree.map_structure(
        lambda *parts: None if parts[0] is None else np.concatenate(parts), *map(_as_arrays, outputs)
    )
