"""The `paper` preset against the numbers in the authors' code."""

import pytest
import torch
from torch import nn

from helpers import ROOT, model_of
from reconbench.data.batches import Needs
from reconbench.errors import BadFileError
from reconbench.layers.pretrained import Pretrained
from reconbench.layers.resnet import ResNet, ResNetSettings
from reconbench.layers.vgg import VggHead
from reconbench.methods.base import Phase
from reconbench.planning.config import read_settings
from reconbench.planning.experiments import ROWS
from reconbench.training.optimisers import Optimiser

TINY_RESNET = ResNetSettings(widths=(4, 4, 4, 4), blocks=1, pretrained="example/resnet")


def make_unallocated_model(name, preset="paper", **overrides):
    with torch.device("meta"):
        return model_of(name, preset, size=256, **overrides)


def get_paper_settings(row_key):
    return read_settings({"preset": "paper"}, ROOT).of_row(ROWS[row_key])


def list_pretrained_names(model):
    return [module.pretrained for module in model.modules() if isinstance(module, Pretrained)]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({}, 53_533_321), ({"bottleneck_skip": False, "up_kernel": 4}, 39_728_201)],
    ids=["published", "version-1"],
)
def test_genre_refiner_parameter_count(overrides, expected):
    refiner = make_unallocated_model("genre", **overrides).refiner
    assert sum(weight.numel() for weight in refiner.parameters()) == expected


@pytest.mark.parametrize("name", ["genre", "marrnet"])
def test_both_resnets_start_from_torchvision_weights(name):
    assert list_pretrained_names(make_unallocated_model(name)) == ["timm/resnet18.tv_in1k"] * 2


@pytest.mark.parametrize("preset", ["smoke", "quick"])
@pytest.mark.parametrize("name", ["genre", "marrnet", "disn"])
def test_cpu_presets_use_no_pretrained_weights(name, preset):
    assert not any(list_pretrained_names(make_unallocated_model(name, preset)))


@pytest.mark.parametrize(
    ("name", "batches_per_epoch"), [("genre", [2000, 1000]), ("marrnet", [2500, 2500])]
)
def test_phases_take_the_authors_1000_epochs(name, batches_per_epoch):
    steps = [phase.schedule.steps for phase in make_unallocated_model(name).phases()]
    assert steps == [1000 * count for count in batches_per_epoch]


@pytest.mark.parametrize(("row_key", "expected"), [("voxels32", 1024), ("points3000", 2048)])
def test_convonet_query_count(row_key, expected):
    assert sum(dict(get_paper_settings(f"{row_key}/convonet").queries).values()) == expected


@pytest.mark.parametrize(("file_channels", "is_stem_loaded"), [(3, False), (4, True)])
def test_resnet_keeps_a_random_stem_only_if_the_file_is_for_rgb(file_channels, is_stem_loaded):
    source, resnet = ResNet(TINY_RESNET, file_channels), ResNet(TINY_RESNET, 4)
    expected_stem = (source if is_stem_loaded else resnet).conv1.weight.clone()
    resnet.load_pretrained(source.state_dict())
    assert torch.equal(resnet.conv1.weight, expected_stem)
    assert torch.equal(resnet.layer4[0].conv2.weight, source.layer4[0].conv2.weight)


def test_disn_head_has_the_shapes_of_fc6_and_fc7():
    head = make_unallocated_model("disn").head
    shapes = [tuple(layer.weight.shape) for layer in head if isinstance(layer, nn.Linear)]
    assert shapes == [(4096, 7 * 7 * 512), (4096, 4096), (1024, 4096)]
    assert head.pretrained == "timm/vgg16.tv_in1k"


@pytest.fixture
def small_head(monkeypatch):
    shapes = {"pre_logits.fc1": (6, 2 * 7 * 7), "pre_logits.fc2": (6, 6)}
    monkeypatch.setattr("reconbench.layers.vgg.HEAD_SHAPES", shapes)
    return VggHead((2 * 7 * 7, 6, 6, 3), "example/vgg")


def test_vgg_head_computes_the_convolutions_that_timm_stores(small_head):
    fc1, fc2 = nn.Conv2d(2, 6, 7), nn.Conv2d(6, 6, 1)
    weights = fc1.state_dict(prefix="pre_logits.fc1.") | fc2.state_dict(prefix="pre_logits.fc2.")
    small_head.load_pretrained(weights)
    pooled = torch.randn(2, 2, 7, 7).contiguous(memory_format=torch.channels_last)
    expected = small_head[-1](fc2(fc1(pooled).relu()).relu().flatten(1))
    torch.testing.assert_close(small_head(pooled), expected)


def test_vgg_file_without_a_head_is_refused(small_head):
    with pytest.raises(BadFileError, match=r"example/vgg: has no pre_logits.*`pretrained_head`"):
        small_head.load_pretrained({})


def test_disn_weight_decay_equals_the_authors_penalty():
    """They minimise 1,000 × the loss + 1e-5 × half the squared weights, without the biases."""
    layer = nn.Linear(4, 1)
    phase = Phase("shape", get_paper_settings("disn").schedule, {layer: 1}, Needs(), None)
    expected_gradient = 1e-5 * layer.weight.detach() / 1000
    (optimiser := Optimiser(phase, 1)).minimise(0 * layer(torch.ones(4)).sum(), 0)
    # After one step, Adam's first moment is (1 − β1) × the gradient, and β1 is 0.5.
    weight_moment, bias_moment = (state[0] for state in optimiser.state_dict())
    torch.testing.assert_close(weight_moment, 0.5 * expected_gradient, rtol=1e-6, atol=0)
    assert bias_moment == 0
