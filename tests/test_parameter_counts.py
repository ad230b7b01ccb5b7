"""Which weights training changes, and which of them the model card counts."""

from functools import partial

import pytest
import torch
from torch import nn

from helpers import trainer_of
from reconbench.data.batches import Batches, Needs
from reconbench.methods.base import LoopSettings, Method, Phase, Schedule
from reconbench.options import Options
from reconbench.records import NoRecord
from reconbench.stages.learning import train_and_save
from reconbench.stages.runner import Running
from reconbench.training.model_cards import read_card

SCHEDULE = Schedule(steps=2, batch_size=2, learning_rate=0.1)
HEAD_SIZE, EXTRA_SIZE = 4, 9


class ExtraSettings(Options):
    is_frozen: bool = False
    used_in: str = ""
    loads_own_weights: bool = False


class ExtraLayerMethod(Method):
    """A trained linear head, and an extra layer whose role depends on the settings."""

    def __init__(self, settings, camera=None):
        super().__init__(settings, camera)
        self.extra = nn.Linear(3, 3, bias=False).requires_grad_(not settings.is_frozen)
        self.head = nn.Linear(3, 1)
        if settings.loads_own_weights:
            self.extra.load_state_dict({"weight": torch.eye(3)})

    def field(self, inputs):
        embed = self.extra if self.settings.used_in == "field" else nn.Identity()
        return lambda points: self.head(embed(points.to(self.extra.weight.device)))[..., 0]

    def phases(self):
        return [Phase("shape", SCHEDULE, {self: 1}, Needs(queries={"cube": 4}), self.compute_loss)]

    def compute_loss(self, batch):
        points = self.extra(batch["points"]) if self.settings.used_in == "loss" else batch["points"]
        return {"loss": self.field(batch)(points).float().square().mean()}


def make_model(**settings):
    torch.manual_seed(0)
    return ExtraLayerMethod(ExtraSettings(**settings))


def train_and_count(model, store, directory, **overrides):
    job = Running(directory / "model.safetensors", NoRecord(), checkpoint_seconds=0)
    batches = partial(Batches, store.split("train"), store.recipe)
    arguments = {"training": batches, "validation": batches, "budget": 1, "seed": 0}
    arguments |= {"settings": LoopSettings(validations=0), "device": torch.device("cpu")}
    card = {"method": "extra", "settings": {}, "split_digest": ""}
    train_and_save(job, model, card, **arguments | overrides)
    return read_card(job.output).parameters


@pytest.mark.parametrize(
    ("settings", "is_counted"),
    [
        ({"used_in": "field"}, True),
        ({}, False),
        ({"is_frozen": True}, False),
        ({"is_frozen": True, "used_in": "field"}, False),
        ({"is_frozen": True, "used_in": "field", "loads_own_weights": True}, True),
        ({"is_frozen": True, "used_in": "loss", "loads_own_weights": True}, False),
        ({"is_frozen": True, "loads_own_weights": True}, False),
    ],
    ids=str,
)
def test_card_counts_only_trained_weights(store, tmp_path, settings, is_counted):
    parameter_count = train_and_count(make_model(**settings), store, tmp_path)
    assert parameter_count == HEAD_SIZE + EXTRA_SIZE * is_counted


def test_card_counts_a_frozen_part_that_was_trained_earlier(store, tmp_path):
    model = make_model(is_frozen=True, used_in="field")
    model.extra.load_state_dict({"weight": torch.eye(3)})
    assert train_and_count(model, store, tmp_path) == HEAD_SIZE + EXTRA_SIZE


def test_count_survives_resuming_after_the_last_step(store, tmp_path, monkeypatch):
    def interrupt_last_step(job, fraction, note):
        if fraction == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Running, "progress", interrupt_last_step)
        train_and_count(make_model(used_in="loss"), store, tmp_path)
    assert train_and_count(make_model(used_in="loss"), store, tmp_path) == HEAD_SIZE + EXTRA_SIZE


def test_frozen_weights_stay_frozen_inside_a_trained_module(store, tmp_path):
    model = make_model(is_frozen=True, used_in="field")
    initial_weight = model.extra.weight.clone()
    trainer_of(model, store, tmp_path).train()
    assert torch.equal(model.extra.weight, initial_weight)
