"""What the stages that train share: the trainer's ties to its job, and the model's file."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from reconbench.data.batches import Batch
from reconbench.methods.base import Method, Phase
from reconbench.stages.runner import Running
from reconbench.training.checkpoints import Checkpoints
from reconbench.training.devices import move
from reconbench.training.loop import Trainer
from reconbench.training.model_cards import ModelCard
from reconbench.training.model_files import save_model
from reconbench.training.parameter_counts import count_trained_parameters
from reconbench.training.stopping import stop_requests


def train_and_save(job: Running, model: Method, card: dict[str, Any], **training: Any) -> None:
    """`card` has what the model cannot say of itself, and `training` goes to the `Trainer`."""
    sizes = " or ".join(_batch_sizes(model, card["method"]))
    job.to_save_memory = ", or ".join(filter(None, [f"lower {sizes}", job.to_save_memory]))
    with stop_requests() as why_stop:
        trainer = Trainer(
            model=model,
            checkpoints=Checkpoints(job.folder / "checkpoint.pt", job.checkpoint_seconds),
            progress=job.progress,
            log=job.record.metrics,
            why_stop=why_stop,
            **training,
        )
        # An earlier attempt may have finished while these processes waited for the job's lock.
        if trainer.team.size > 1 and trainer.team.leaders(job.output.exists):
            return
        trainer.train()
        if trainer.team.leads:
            save_model(job.output, model, _make_card(trainer, card))
            trainer.checkpoints.delete()


def _make_card(trainer: Trainer, fields: dict[str, Any]) -> ModelCard:
    """Complete the card's `fields` with the model's properties and the steps that were taken."""
    model, phases = trainer.model, trainer.model.phases()

    def load_batch() -> Batch:
        batches = trainer.training(phases[-1].needs, trainer.team.size, ("parameters",), False)
        return move(batches[0], trainer.device)

    settings = _apply_budget(fields["settings"], model.settings, phases, trainer.budget)
    fields = fields | {"settings": settings}
    return ModelCard(
        **fields,
        camera=model.camera,
        oracle=model.is_oracle,
        parameters=count_trained_parameters(model, trainer.updated_names, trainer.seed, load_batch),
        steps={phase.name: phase.schedule.count_steps(trainer.budget) for phase in phases},
    )


def _apply_budget(
    values: dict[str, Any], settings: BaseModel, phases: list[Phase], budget: float
) -> dict[str, Any]:
    """Return `values`, the JSON form of `settings`, with the steps that `phases` took."""
    for phase in phases:
        if settings is phase.schedule:
            return values | {"steps": phase.schedule.count_steps(budget)}
    return values | {
        name: _apply_budget(values[name], group, phases, budget)
        for name, group in settings
        if isinstance(group, BaseModel) and name in values
    }


def _batch_sizes(model: Method, method: str) -> Iterator[str]:
    for phase in model.phases():
        name = next((name for name, value in model.settings if value is phase.schedule), "…")
        if phase.schedule.steps:
            yield f"method_settings.{method}.{name}.batch_size (now {phase.schedule.batch_size})"
