"""The worked example of a plugin, run exactly as its page tells it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

from helpers import ROOT


def test_the_example_gets_its_row(tmp_path):
    for name in ("Snakefile", "config.yaml", "rules", "profiles"):
        (tmp_path / name).symlink_to(ROOT / name)
    example = Path(shutil.copy(ROOT / "examples/voxel_lift.py", tmp_path))
    assert len(example.read_text().splitlines()) < 50
    (commands,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/own-methods.md").read_text(), re.S)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PATH": path, "PYTHONPATH": str(ROOT / "pipeline")},
        "capture_output": True,
        "text": True,
    }
    done = subprocess.run(["bash", "-ec", commands], **options)
    assert done.returncode == 0, done.stderr
    assert "voxel-lift trains, saves, reloads and predicts the same" in done.stdout
    (line,) = pd.read_csv(tmp_path / "results/table1.csv").to_dict("records")
    assert line["method"] == "voxel-lift" and line["novel_cd"] < 0.3 and not line["failures"]
