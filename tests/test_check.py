"""What `reconbench check` says about the sign of a method's field."""

import pytest

import reconbench
from helpers import ROOT
from reconbench.data import synthetic
from reconbench.errors import UserError

EXAMPLE = (ROOT / "examples/voxel_lift.py").read_text()
OCCUPANCY_LOSS = 'occupancy_losses(self.field(batch)(batch["points"]), batch["distance"] < 0)'
DISTANCE_LOSS = '{{"loss": (self.field(batch)(batch["points"]) {} batch["distance"]).abs().mean()}}'


@pytest.fixture
def check_with_loss(tmp_path, monkeypatch):
    """A function that checks the example with another loss, on one shape."""
    entries = synthetic.catalogue()[:1]
    monkeypatch.setattr(synthetic, "catalogue", lambda: entries)

    def run_check(loss):
        assert OCCUPANCY_LOSS in EXAMPLE
        source = EXAMPLE.replace(OCCUPANCY_LOSS, loss).replace("width: int = 32", "width: int = 4")
        (tmp_path / "plugin.py").write_text(source)
        return reconbench.check(tmp_path / "plugin.py")

    return run_check


@pytest.mark.parametrize("loss", [OCCUPANCY_LOSS.replace("< 0", "> 0"), DISTANCE_LOSS.format("-")])
def test_check_refuses_inside_out_field(check_with_loss, loss):
    with pytest.raises(UserError, match="voxel-lift: its field is inside out"):
        check_with_loss(loss)


def test_check_passes_field_of_negated_distances(check_with_loss):
    assert check_with_loss(DISTANCE_LOSS.format("+")) == ["voxel-lift"]
