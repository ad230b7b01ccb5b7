"""What a training job reads, records and leaves behind."""

import contextlib
import time
import warnings
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
import torch.distributed as dist
from torch import nn

from helpers import DEVICES, model_of, trainer_of
from reconbench.data.batches import Needs
from reconbench.digests import file_digest
from reconbench.errors import UserError
from reconbench.methods.base import LoopSettings, Method, Phase, Schedule
from reconbench.records import NoRecord
from reconbench.stages import pin, train, trained
from reconbench.stages.runner import Running
from reconbench.training.model_cards import read_card
from reconbench.training.optimisers import Optimiser
from reconbench.training.team import Team

SCHEDULE = Schedule(steps=3, batch_size=2, learning_rate=0.1)


class RandomDrawMethod(Method):
    """Records one random number per step from its device's generator, as dropout would draw."""

    def __init__(self):
        super().__init__(None, None)
        self.weight, self.draws = nn.Parameter(torch.zeros(())), []

    def phases(self):
        return [Phase("draw", SCHEDULE, {self: 1}, Needs(), self.compute_loss)]

    def compute_loss(self, batch):
        self.draws.append(torch.rand((), device=self.weight.device).item())
        return {"loss": self.weight * self.draws[-1]}


def run_training(store, directory, method, settings, **overrides):
    """Return the path of the model that the stage `train` writes in `directory`."""
    store.save(index_path := directory / "index.json")
    job = Running(directory / "weights.safetensors", NoRecord(), gpus=0, checkpoint_seconds=0)
    arguments = {"loop": LoopSettings(validations=0), "budget": 0.075, "seed": 0}
    arguments |= {"parts": {}, "hub_weights": {}, "own_weights": {}}
    train.run(job, index_path, method, settings.model_dump(mode="json"), **arguments | overrides)
    return job.output


@pytest.fixture(scope="module")
def marrnet_path(store, tmp_path_factory):
    """MarrNet and its sketch network, each trained for 3 of its 40 steps."""
    settings = model_of("marrnet").settings
    sketch_path = run_training(store, tmp_path_factory.mktemp("sketch"), "sketch", settings.sketch)
    directory = tmp_path_factory.mktemp("marrnet")
    return run_training(store, directory, "marrnet", settings, parts={"sketch": sketch_path})


def test_checkpoints_are_deleted_once_the_model_is_saved(marrnet_path):
    assert not list(marrnet_path.parent.glob("checkpoint*"))


def test_card_gives_the_steps_taken(marrnet_path):
    card = read_card(marrnet_path)
    assert card.steps == {"true_sketches": 0, "predicted_sketches": 3}
    assert card.settings["predicted_sketches"]["steps"] == 3
    assert card.settings["sketch"]["schedule"]["steps"] == 3


def test_card_counts_the_frozen_sketch_network(marrnet_path):
    expected = sum(weight.numel() for weight in model_of("marrnet").parameters())
    assert read_card(marrnet_path).parameters == expected


def test_pinned_file_changed_after_planning_is_refused(tmp_path):
    (model_path := tmp_path / "pinned.safetensors").write_bytes(b"planned")
    expected_digest = file_digest(model_path)
    model_path.write_bytes(b"replaced")
    job = Running(tmp_path / "job" / "model.safetensors", NoRecord())
    with pytest.raises(UserError, match=r"pinned\.safetensors: changed"):
        pin.run(job, model_path, expected_digest)
    assert not job.output.exists()


def test_pretrained_file_changed_after_planning_is_refused(store, tmp_path):
    model = model_of("onet", resnet={"pretrained": "own.safetensors"})
    weights, path = model.encoder.resnet.state_dict(), tmp_path / "own.safetensors"
    safetensors.torch.save_file(weights, path)
    files = {"own_weights": {path.name: path}, "own_weight_digests": {path.name: file_digest(path)}}
    safetensors.torch.save_file(weights | {"conv1.weight": -weights["conv1.weight"]}, path)
    with pytest.raises(UserError, match=r"own\.safetensors: changed"):
        run_training(store, tmp_path, "onet", model.settings, **files)


def test_gpu_lease_counts_as_wait_time(tmp_path, monkeypatch):
    clock = SimpleNamespace(seconds=0)

    def lease_after_a_minute(*arguments):
        clock.seconds += 60
        return []

    monkeypatch.setattr(time, "monotonic", lambda: clock.seconds)
    monkeypatch.setattr(trained, "lease_gpus", lease_after_a_minute)
    trained.device_for(job := Running(tmp_path / "output", NoRecord()))
    assert job.wait_seconds == 60


@pytest.mark.parametrize("device", DEVICES)
def test_random_draws_differ_by_rank_and_step(store, tmp_path, device):
    draws = []
    for rank in (0, 1):
        torch.manual_seed(0)
        options = {"device": torch.device(device), "team": Team(rank, 1)}
        trainer_of(model := RandomDrawMethod(), store, tmp_path, **options).train()
        draws += model.draws
    assert len(set(draws)) == 2 * SCHEDULE.steps


@pytest.mark.parametrize("device", DEVICES)
def test_random_draws_continue_after_resuming(store, tmp_path, device):
    def collect_draws(**options):
        torch.manual_seed(0)
        model = RandomDrawMethod()
        with contextlib.suppress(KeyboardInterrupt):
            trainer_of(model, store, tmp_path, device=torch.device(device), **options).train()
        return model.draws

    expected = collect_draws()
    before_interruption = collect_draws(why_stop=lambda: "interrupted")
    assert len(before_interruption) == 1
    assert before_interruption + collect_draws() == expected


def test_distributed_wrapper_uses_no_deprecated_option():
    model = RandomDrawMethod()
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with warnings.catch_warnings(action="error", category=FutureWarning):
            wrapper = Team(0, 2).losses_of(model, model.phases()[0])
    finally:
        dist.destroy_process_group()
    assert not wrapper.broadcast_buffers


def test_weight_shared_by_two_trained_modules_is_updated_once():
    layer = nn.Linear(1, 1, bias=False)
    expected = layer.weight.detach() - SCHEDULE.learning_rate  # Adam's first step
    phase = Phase("shared", SCHEDULE, {layer: 1, nn.Sequential(layer): 1}, Needs(), None)
    Optimiser(phase, 1).minimise(layer.weight.sum(), 0)
    torch.testing.assert_close(layer.weight.detach(), expected)
