"""The one training loop."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from reconbench.data.batches import Batch
from reconbench.digests import digest
from reconbench.errors import UserError
from reconbench.methods.base import LoopSettings, Losses, Method, Phase
from reconbench.options import Progress
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.devices import mixed_precision, place
from reconbench.training.optimisers import Optimiser
from reconbench.training.reading import loaded, readers_for
from reconbench.training.snapshots import Snapshots
from reconbench.training.stopwatch import Stopwatch
from reconbench.training.team import ALONE, Team

POINTS_PER_CURVE = 100
NO_SNAPSHOTS = Snapshots(Path())

Examples = Callable[[Any, int, tuple, bool], torch.utils.data.Dataset]
"""What a phase needs, its batch size, a name that seeds them and whether to augment → batches."""


@dataclass
class Trainer:
    model: Method
    training: Examples
    validation: Examples
    settings: LoopSettings
    budget: float
    seed: int
    device: torch.device
    checkpoints: Checkpoints
    progress: Progress
    log: Callable[[int, dict[str, float]], None]
    snapshots: Snapshots = NO_SNAPSHOTS
    team: Team = ALONE
    why_stop: Callable[[], str] = str  # once it gives a reason, training saves and is interrupted

    def train(self) -> None:
        """Run every phase, and leave the model with the last phase's best weights."""
        place(self.model, self.device)
        phases = [phase for phase in self.model.phases() if phase.schedule.steps]
        saved = self.checkpoints.load()
        self.stopwatch = Stopwatch(self.device, saved["seconds"] if saved else 0)
        self.updated_names: set[str] = set(saved["updated_names"] if saved else ())
        self.frozen_weights = {
            weight for weight in self.model.parameters() if not weight.requires_grad
        }
        try:
            for number in range(saved["phase"] if saved else 0, len(phases)):
                self._run_phase(phases, number, saved)
                saved = None
        finally:
            for weight in self.model.parameters():
                weight.requires_grad_(weight not in self.frozen_weights)
        self.model.eval()

    def _run_phase(self, phases: list[Phase], number: int, saved: dict[str, Any] | None) -> None:
        phase, model = phases[number], self.model
        lengths = [listed.schedule.count_steps(self.budget) for listed in phases]
        steps, before = lengths[number], sum(lengths[:number])
        optimiser = Optimiser(phase, steps)
        first, best_score, best_weights = 0, -math.inf, None
        if saved:
            model.load_state_dict(saved["weights"])
            optimiser.load_state_dict(saved["optimiser"])
            first, best_score, best_weights = saved["step"], saved["best_score"], saved["best"]

        recent, snapshot_steps = _Means(self.team), self.snapshots.steps(sum(lengths))
        self._set_modes(phase)
        losses_of = self.team.losses_of(model, phase)
        name = (self.seed, phase.name)
        batches = self.training(phase.needs, phase.schedule.batch_size, name, self.settings.augment)
        for step, batch in enumerate(self._load(batches, range(first, steps)), first):
            self._seed_generators(int(digest(name, step), 16) + self.team.rank)
            with mixed_precision(self.device):
                losses = losses_of(batch)
            optimiser.minimise(losses["loss"], step)
            recent.add(losses)
            done = step + 1
            validating = _is_milestone(done, steps, self.settings.validations)
            is_due = self.team.leads and self.checkpoints.is_due()
            saving, stopping = self.team.any(is_due, bool(self.why_stop()))
            saving, keeping = saving or stopping, before + done in snapshot_steps
            if validating or saving or keeping or _is_milestone(done, steps, POINTS_PER_CURVE):
                self.stopwatch.stop()
                self.log(before + done, _prefixed(phase.name, recent.take(phase, done)))
            if saving or done == steps:
                _check_weights(model, phase, done)
                self.updated_names.update(
                    weight_name
                    for weight_name, weight in model.named_parameters()
                    if weight in optimiser.updated_weights
                )
            if keeping and self.team.leads:
                self.snapshots.save(model, before + done, self.stopwatch.seconds)
            if validating:
                scores = self._validate(phase, losses_of, done)
                self.log(before + done, _prefixed(f"{phase.name}/validation", scores))
                if (score := scores.get("iou", -scores["loss"])) > best_score:
                    best_score = score
                    best_weights = {key: value.clone() for key, value in model.state_dict().items()}
            if saving and self.team.leads:
                state: dict[str, Any] = {"phase": number, "step": done, "best_score": best_score}
                state |= {"weights": model.state_dict(), "best": best_weights}
                state |= {"seconds": self.stopwatch.seconds}
                state |= {"updated_names": sorted(self.updated_names)}
                self.checkpoints.save(state | {"optimiser": optimiser.state_dict()})
            if stopping:
                self.team.any(True)  # torchrun kills the leader as soon as another one ends
                raise KeyboardInterrupt(self.why_stop())
            self.progress((before + done) / sum(lengths), f"{phase.name}, step {done} of {steps}")
            self.stopwatch.start()  # so the first step, which loads and tunes kernels, is not timed
        if best_weights:
            model.load_state_dict(best_weights)

    def _validate(
        self, phase: Phase, losses_of: Callable[[Batch], Losses], step: int
    ) -> dict[str, float]:
        batches = self.validation(phase.needs, phase.schedule.batch_size, ("validation",), False)
        means = _Means(self.team)
        self.model.eval()
        with torch.no_grad(), mixed_precision(self.device):
            count = math.ceil(self.settings.validation_views / phase.schedule.batch_size)
            for batch in self._load(batches, range(count)):
                means.add(losses_of(batch))
        self._set_modes(phase)
        return means.take(phase, step)

    def _load(self, batches: torch.utils.data.Dataset, steps: range) -> Iterator[Batch]:
        return loaded(batches, steps, self.device, readers_for(self.device, self.team.size, steps))

    def _seed_generators(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":  # each GPU has a generator of its own
            with torch.cuda.device(self.device):
                torch.cuda.manual_seed(seed)

    def _set_modes(self, phase: Phase) -> None:
        """Enable training for the modules in `phase.trains`, and disable it for all others.

        Weights that the method froze stay frozen, unless the phase lists a wholly frozen module.
        """
        self.model.eval().requires_grad_(False)
        for module in phase.trains:
            weights = set(module.train().parameters())
            for weight in weights - self.frozen_weights or weights:
                weight.requires_grad_()
        for module in phase.fixed_statistics:
            module.eval()


def _check_weights(model: Method, phase: Phase, step: int) -> None:
    """A gradient can overflow while the loss is still finite."""
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise _diverged("weights", "nan", phase, step)


def _diverged(what: str, value: object, phase: Phase, step: int) -> UserError:
    return UserError(
        f"the {what} of phase {phase.name} became {value} by step {step}; lower its learning_rate"
    )


def _is_milestone(done: int, steps: int, count: int) -> bool:
    """True `count` times, evenly spread and ending with the last step."""
    return done * count // steps > (done - 1) * count // steps


def _prefixed(prefix: str, values: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in values.items()}


class _Means:
    """Holds losses on the device, since reading one back stalls a GPU."""

    def __init__(self, team: Team) -> None:
        self.team = team
        self.values: dict[str, list[torch.Tensor]] = defaultdict(list)

    def add(self, losses: Losses) -> None:
        for name, value in losses.items():
            self.values[name].append(value.detach())

    def take(self, phase: Phase, step: int) -> dict[str, float]:
        means = {name: torch.stack(values).mean().item() for name, values in self.values.items()}
        means = self.team.means(means)
        self.values.clear()
        if not math.isfinite(means["loss"]):
            raise _diverged("loss", means["loss"], phase, step)
        return means
