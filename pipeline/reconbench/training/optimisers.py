"""Adam, as the papers use, and Muon, which learns more from the few steps of a short run."""

import math

import torch
from torch import Tensor
from torch.optim.adam import adam

from reconbench.methods.base import Phase, Schedule

GRADIENT_LIMIT = 5.0
NARROWEST_MATRIX = 16  # input and output layers are narrower, and do better with Adam


class Optimiser:
    """Updates what a phase trains, at the rate that its schedule gives each step.

    It calls PyTorch's functional Adam, since `torch.optim`'s classes import the compiler, which
    takes as long as a short job. PyTorch's Muon takes no convolution kernels.
    """

    def __init__(self, phase: Phase, steps: int) -> None:
        self.schedule, self.steps = phase.schedule, steps
        self.groups: list[tuple[list[Tensor], float]] = []
        self.weights: list[Tensor] = []
        for module, learning_rate_scale in phase.trains.items():
            # A weight that two modules share is updated once, at the rate of the first.
            listed = set(self.weights)
            weights = [weight for weight in module.parameters() if weight not in listed]
            self.groups.append((weights, learning_rate_scale))
            self.weights += weights
        self.updated_weights: set[Tensor] = set()
        # Per weight: the running means of its gradient and of its square, and the step count.
        self.state = {
            weight: (torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))
            for weight in self.weights
        }

    def minimise(self, loss: Tensor, step: int) -> None:
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.weights, GRADIENT_LIMIT, foreach=True)
        use_muon = self.schedule.optimiser == "muon"
        with torch.no_grad():
            for weights, share in self.groups:
                rate = share * rate_at(step, self.steps, self.schedule)
                gradients = {each: each.grad for each in weights if each.grad is not None}
                self.updated_weights.update(gradients)
                if matrices := [each for each in gradients if use_muon and _is_matrix(each)]:
                    self._muon({each: gradients.pop(each) for each in matrices}, rate)
                if not self.schedule.decay_biases:
                    biases = [weight for weight in gradients if weight.dim() < 2]
                    self._adam({bias: gradients.pop(bias) for bias in biases}, rate, 0)
                self._adam(gradients, rate, self.schedule.weight_decay)
        for weight in self.weights:
            weight.grad = None

    def state_dict(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        return list(self.state.values())

    def load_state_dict(self, saved: list[tuple[Tensor, Tensor, Tensor]]) -> None:
        for ours, theirs in zip(self.state.values(), saved, strict=True):
            for tensor, value in zip(ours, theirs, strict=True):
                tensor.copy_(value)

    def _adam(self, gradients: dict[Tensor, Tensor], rate: float, weight_decay: float) -> None:
        if not gradients:
            return
        means, squares, counts = map(
            list, zip(*map(self.state.__getitem__, gradients), strict=True)
        )
        adam(
            list(gradients),
            list(gradients.values()),
            means,
            squares,
            [],
            counts,
            fused=True,
            decoupled_weight_decay=self.schedule.optimiser != "adam",
            amsgrad=False,
            beta1=self.schedule.betas[0],
            beta2=self.schedule.betas[1],
            lr=rate,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def _muon(self, gradients: dict[Tensor, Tensor], rate: float) -> None:
        """Nesterov momentum, with each update orthogonalised (Jordan et al., 2024)."""
        momentum, steps = self.schedule.betas[0], []
        for weight, gradient in gradients.items():
            mean = self.state[weight][0].lerp_(gradient, 1 - momentum)
            # The order of the columns is immaterial, so take the one that needs no copy.
            steps.append(_as_rows(gradient.lerp_(mean, momentum)).flatten(1))
        for weight, update in zip(gradients, orthogonalised(steps), strict=True):
            # Scaled to the size of an Adam update, so that one learning rate serves both.
            size = 0.2 * math.sqrt(max(update.shape))
            rows = _as_rows(weight).mul_(1 - rate * self.schedule.weight_decay)
            rows.sub_(update.view(rows.shape), alpha=rate * size)


def rate_at(step: int, steps: int, schedule: Schedule) -> float:
    warmed = min((step + 1) / max(schedule.warm_up * steps, 1), 1)
    remaining = 1 - step / steps
    rate = schedule.learning_rate * warmed * (remaining + (1 - remaining) * schedule.final_rate)
    return rate / 10 ** sum(step >= round(share * steps) for share in schedule.tenths_at)


def orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """Each with the same singular vectors, and with singular values near 1."""
    grams = [x @ x.T if len(x) <= x.shape[1] else x.T @ x for x in matrices]
    factors: dict[int, Tensor] = {}
    for side in {len(gram) for gram in grams}:  # those of one size go together
        alike = [n for n, gram in enumerate(grams) if len(gram) == side]
        factors.update(
            zip(alike, _inverse_roots(torch.stack([grams[n] for n in alike])), strict=True)
        )
    return [
        factors[n] @ x if len(x) <= x.shape[1] else x @ factors[n].T for n, x in enumerate(matrices)
    ]


def _inverse_roots(grams: Tensor) -> Tensor:
    """Five Newton-Schulz steps. Each multiplies x by a polynomial in x·xᵀ, so all of them can
    work on those small squares [K, S, S]."""
    squared_norms = grams.diagonal(0, 1, 2).sum(1).clamp(min=1e-24)[:, None, None]
    grams, product = grams / squared_norms, squared_norms.rsqrt()
    for step in range(5):
        factor = torch.baddbmm(grams, grams, grams, beta=-4.775, alpha=2.0315)
        factor.diagonal(0, 1, 2).add_(3.4445)
        product = factor.bmm(product) if step else factor * product
        if step < 4:
            grams = factor.bmm(grams).bmm(factor)
    return product


def _is_matrix(weight: Tensor) -> bool:
    return weight.dim() > 1 and min(len(weight), weight[0].numel()) >= NARROWEST_MATRIX


def _as_rows(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1)  # how a channels-last kernel lies in memory
