"""Train one method with one seed."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from reconbench.data.batches import Batches
from reconbench.data.checksums import verify_checksum
from reconbench.data.store import Store
from reconbench.digests import file_digest
from reconbench.geometry.cameras import Camera
from reconbench.layers.pretrained import Pretrained
from reconbench.methods.base import LoopSettings, Schedule
from reconbench.stages.learning import train_and_save
from reconbench.stages.runner import Running
from reconbench.stages.trained import device_for
from reconbench.training.model_cards import read_card
from reconbench.training.model_files import build, read_weights
from reconbench.training.snapshots import Snapshots
from reconbench.training.team import joined_team


def run(
    job: Running,
    index: Path,
    method: str,
    settings: dict[str, Any],
    loop: LoopSettings,
    budget: float,
    seed: int,
    parts: dict[str, Path],
    hub_weights: dict[str, Path],
    own_weights: dict[str, Path],
    start: Path | None = None,
    shapes: list[str] | None = None,
    example_draws: list[list[str]] | None = None,
    snapshots: int = 0,
    own_weight_digests: dict[str, str] | None = None,
) -> None:
    """Given `start` and `shapes`, fine-tune that model on those, keeping its surface level.

    `example_draws` has each class's candidates in order, to replace `shapes` that were skipped.
    """
    for name, expected_digest in (own_weight_digests or {}).items():
        verify_checksum(own_weights[name], file_digest(own_weights[name]), expected_digest)
    store = Store.open(index)
    torch.manual_seed(seed)
    model = build(method, settings, Camera(store.recipe.image_size))
    pretrained = hub_weights | own_weights
    for module in model.modules():
        if isinstance(module, Pretrained) and module.pretrained in pretrained:
            module.load_pretrained(read_weights(pretrained[module.pretrained]))
    # The card takes these from the earlier models' cards, which have the steps that were taken.
    inherited_settings, level = {}, None
    for name, path in parts.items():
        model.get_submodule(name).load_state_dict(read_weights(path))
        inherited_settings[name] = read_card(path).settings
    if start:
        model.load_state_dict(read_weights(start))
        start_card = read_card(start)
        level = start_card.level
        for name, value in model.settings:
            if name in start_card.settings and (name in model.parts or isinstance(value, Schedule)):
                inherited_settings[name] = start_card.settings[name]

    card = {
        "method": method,
        "settings": settings | inherited_settings,
        "split_digest": store.split_digest,
        "level": level,
    }
    examples = store.named(shapes) if shapes else store.split("train")
    if shapes and example_draws:
        examples = store.select_examples(example_draws, len(shapes) // len(example_draws))
    with joined_team() as team:
        train_and_save(
            job,
            model,
            card,
            training=partial(Batches, examples, store.recipe, share=team.share),
            validation=partial(Batches, store.split("validation"), store.recipe, share=team.share),
            settings=loop,
            budget=budget,
            seed=seed,
            device=device_for(job, team=team),
            snapshots=Snapshots(job.folder, snapshots),
            team=team,
        )
