"""The number of trained parameters in a model, which the tables report."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from reconbench.data.batches import Batch
from reconbench.data.tasks import Task
from reconbench.methods.base import Method


def count_trained_parameters(
    model: Method, updated_names: set[str], seed: int, load_batch: Callable[[], Batch]
) -> int:
    """Count the parameters that this job updated, and the frozen ones that were trained earlier.

    A frozen parameter counts if prediction reads it and it no longer has the random value that
    `seed` gave it. `load_batch` returns inputs for one prediction, on the model's device.
    """
    parameters = dict(model.named_parameters())
    frozen = {name: parameters[name] for name in parameters.keys() - updated_names}
    if frozen:
        frozen = _select_used(model, frozen, load_batch())
    if frozen:
        initial_names = _find_initial_values(model, frozen, seed)
        if initial_names:
            # Those that do not depend on the seed were loaded by the model's constructor.
            for name in initial_names - _find_initial_values(model, frozen, seed + 1):
                del frozen[name]
    return sum(parameters[name].numel() for name in updated_names | frozen.keys())


def _select_used(model: Any, parameters: dict[str, Any], batch: Batch) -> dict[str, Any]:
    """Return those of `parameters` that a prediction from `batch` reads."""
    with torch.no_grad(), _ArgumentRecorder() as recorder:
        try:
            if model.task is Task.SCENES:
                model.radiance(batch)
            else:
                model.field(batch)(torch.zeros_like(batch["pose"]))  # [B, 3, 3]: three points
        except NotImplementedError:  # a part of other methods has no field of its own
            return parameters
    return {name: value for name, value in parameters.items() if id(value) in recorder.tensor_ids}


def _find_initial_values(model: Method, parameters: dict[str, Any], seed: int) -> set[str]:
    """Return the names of `parameters` that equal those of a new model built with `seed`."""
    torch.default_generator.manual_seed(seed)
    initial = dict(type(model)(model.settings, model.camera).named_parameters())
    shared_names = parameters.keys() & initial.keys()
    return {name for name in shared_names if torch.equal(parameters[name].cpu(), initial[name])}


class _ArgumentRecorder(TorchFunctionMode):
    """Records the tensors from which other tensors are computed. Reading `.device` is no use."""

    def __init__(self) -> None:
        super().__init__()
        self.tensor_ids: set[int] = set()

    def __torch_function__(
        self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            self.tensor_ids.update(map(id, tree_leaves((args, kwargs))))
        return result
