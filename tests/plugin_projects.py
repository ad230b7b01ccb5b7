"""Small plugins, with files beside them."""

from textwrap import indent

PLUGIN = """
import importlib, json, os, sys
from pathlib import Path

import numpy as np
import torch

from reconbench.data.batches import Needs
from reconbench.methods.base import Method, Phase, Schedule
from reconbench.methods.losses import occupancy_losses
from reconbench.options import Options

HERE = Path(__file__).parent
{at_import}

class MineSettings(Options):
    schedule: Schedule = Schedule(steps=2, batch_size=2, learning_rate=1e-3)

class Mine(Method):
    name = "{name}"
    Settings = MineSettings

    def __init__(self, settings, camera):
        super().__init__(settings, camera)
        self.radius = torch.nn.Parameter(torch.tensor(0.3))

    @staticmethod
    def read_value():
{lazily}

    def field(self, inputs):
        self.read_value()
        return lambda points: 20 * (self.radius - points.norm(dim=-1))

    def phases(self):
        needs = Needs(queries={{"wide": 16}})
        return [Phase("shape", self.settings.schedule, {{self: 1}}, needs, self.loss)]

    def loss(self, batch):
        return occupancy_losses(self.field(batch)(batch["points"]), batch["distance"] < 0)
"""


def write_files(directory, contents):
    """Write `contents`, which maps relative paths to text or bytes."""
    for name, content in contents.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_plugin(directory, at_import="", lazily="pass"):
    """Write a method named after `directory`. It runs the code `lazily` at each training step."""
    source = PLUGIN.format(name=directory.name, at_import=at_import, lazily=indent(lazily, " " * 8))
    write_files(directory, {"plugin.py": source})
    return directory / "plugin.py"
