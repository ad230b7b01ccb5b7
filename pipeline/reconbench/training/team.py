"""Several processes that train one model, each on its share of every batch."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from reconbench.data.batches import Batch
from reconbench.errors import UserError
from reconbench.methods.base import Losses, Method, Phase

Value = TypeVar("Value")


@dataclass(frozen=True)
class Team:
    """By default one process alone, for which all of this does nothing."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def share(self) -> slice:
        return slice(self.rank, None, self.size)

    def leaders(self, decide: Callable[[], Value]) -> Value:
        """What `decide` gives or raises in the first process, in all of them."""
        if self.size == 1:
            return decide()
        try:
            box: list[Any] = [decide() if self.leads else None]
        except UserError as error:
            box = [error]
        dist.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], UserError):
            raise box[0]
        return box[0]

    def any(self, *flags: bool) -> list[bool]:
        if self.size == 1:
            return list(flags)
        dist.all_reduce(counts := torch.tensor(flags, dtype=torch.int32))
        return counts.bool().tolist()

    def means(self, values: dict[str, float]) -> dict[str, float]:
        if self.size == 1:
            return values
        dist.all_reduce(sums := torch.tensor(list(values.values()), dtype=torch.float64))
        return dict(zip(values, (sums / self.size).tolist(), strict=True))

    def losses_of(self, model: Method, phase: Phase) -> Callable[[Batch], Losses]:
        """The phase's losses, whose gradients are those of the whole batch."""
        if self.size == 1:
            return phase.loss
        if (whole := phase.schedule.batch_size) < self.size:
            raise UserError(
                f"phase {phase.name} has a batch_size of {whole}, too few for {self.size} GPUs; "
                "raise it, or lower `gpus`"
            )
        weight = len(range(whole)[self.share]) * self.size / whole  # shares may be unequal
        # Buffers need no broadcast at each step, since every rank computes the same statistics.
        option = "forward_sync_buffers" if torch.__version__ >= "2.13" else "broadcast_buffers"
        options: dict[str, Any] = {option: False}
        return nn.parallel.DistributedDataParallel(
            _Share(model, phase, weight), find_unused_parameters=True, **options
        )


ALONE = Team()


@contextmanager
def joined_team() -> Iterator[Team]:
    """The processes that `torchrun` started together."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield ALONE
        return
    if os.environ["WORLD_SIZE"] != os.environ["LOCAL_WORLD_SIZE"]:
        raise UserError("one model trains on the GPUs of one machine; use torchrun --standalone")
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    dist.init_process_group(backend, timeout=timedelta(days=30))  # the leader may wait for GPUs
    team = Team(dist.get_rank(), dist.get_world_size())
    yield team
    team.any(True)  # none leaves while another still listens
    dist.destroy_process_group()


class _Share(nn.Module):
    def __init__(self, model: Method, phase: Phase, weight: float) -> None:
        super().__init__()
        self.model, self.loss, self.weight = model, phase.loss, weight

    def forward(self, batch: Batch) -> Losses:
        with _SharedStatistics():
            losses = {name: self.weight * value for name, value in self.loss(batch).items()}
        return {name: each if name == "loss" else each.detach() for name, each in losses.items()}


class _SharedStatistics(TorchFunctionMode):
    """Batch norm over the whole batch. `SyncBatchNorm` would need a GPU, and misses any layer
    that calls the function itself."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: tuple = (), named: dict | None = None
    ) -> Any:
        named = named or {}
        is_shared = function is nn.functional.batch_norm and named["training"]
        return (_batch_norm if is_shared else function)(*arguments, **named)


def _batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    axes, along_channels = [0, *range(2, x.dim())], (-1, *[1] * (x.dim() - 2))
    variance, mean = (each.double() for each in torch.var_mean(x.float(), axes, correction=0))
    own = torch.stack([torch.ones_like(mean), mean, variance + mean**2]) * (x.numel() // len(mean))
    count, total, squares = _Sum.apply(own)
    mean = total / count
    variance = squares / count - mean**2
    if running_mean is not None and running_variance is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.float(), momentum)
            running_variance.lerp_((variance * count / (count - 1)).float(), momentum)
    gain = (variance + eps).rsqrt().float() * (1 if weight is None else weight)
    offset = (0 if bias is None else bias) - mean.float() * gain
    return torch.addcmul(offset.view(along_channels), x, gain.view(along_channels)).to(x.dtype)


class _Sum(torch.autograd.Function):
    """Over all processes."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        dist.all_reduce(values := values.clone(memory_format=torch.contiguous_format))
        return values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)
