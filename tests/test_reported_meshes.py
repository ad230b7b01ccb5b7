"""The mesh files in reported/, against the values in its expected.json."""

import json

import numpy as np
import pytest

import reconbench
from helpers import ROOT
from reconbench.geometry.mesh_files import read_mesh

DIRECTORY = ROOT / "tests/reported"
CASES = json.loads((DIRECTORY / "expected.json").read_bytes())
PREFIXES = ("glb_", "obj_", "off_", "stl_", "ply_undeclared", "ply_tristrips")
NAMES = [name for name in CASES if name.startswith(PREFIXES)]


@pytest.mark.parametrize("name", [*NAMES, "decimal_comma", "text_form", "twisted_quad"])
def test_reported_mesh_has_expected_values(name):
    path = DIRECTORY / CASES[name]["files"][0]
    facts = reconbench.inspect(path)
    for key, expected in CASES[name]["right"].items():
        actual = read_mesh(path).mean_colour if key == "colour" else facts[key]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5, err_msg=key)
