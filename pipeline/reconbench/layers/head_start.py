"""The radiance field that a scene's coloured voxels suggest before any learning."""

import torch
from torch import Tensor, nn

from reconbench.layers.lattice import Lattice, distinct
from reconbench.layers.volume import CONSTANT_HARMONIC
from reconbench.layers.voxelising import ColouredVoxels

CLEAR, SOLID = -1.0, 7.0  # raw densities; a clear voxel still just shows, or it could not learn
BLURS = {1: 0.3, 2: 1.0, 4: 0.1, 8: 0.001}  # strides at which colours are averaged, and their say
GAIN = 4  # a network's outputs are near 1, and the values that they correct are several times that


class HeadStart:
    """Solid where there are points, in a blend of the colours around them."""

    def __init__(self, given: ColouredVoxels) -> None:
        self.given, self.pools = given, {}
        counted = nn.functional.pad(given.features[:, :3], (0, 1), value=1)
        for stride in BLURS:
            cells, which = distinct(given.cells // stride)
            sums = counted.new_zeros(len(cells), 4).index_add_(0, which, counted)
            self.pools[stride] = Lattice(cells), sums / stride**2  # a surface fills that many

    def corrected(self, cells: Tensor, stride: int, correction: Tensor) -> Tensor:
        """[M, channels + BLURS] → raw values [M, channels]. The last columns tilt the blend."""
        correction, tilts = correction.tensor_split([-len(BLURS)], dim=1)
        says = (GAIN * (tilts / 2).tanh()).exp() * tilts.new_tensor(list(BLURS.values()))
        centres = (cells.T + 0.5) * stride
        total = tilts.new_tensor([1e-9, 1e-9, 1e-9, 2e-9])  # grey, where no point is near
        for say, (side, (lattice, sums)) in zip(says.T, self.pools.items(), strict=True):
            total = total + say[:, None] * lattice.interpolate(sums, centres / side)
        guess = torch.zeros_like(correction)
        colours = (total[:, :3] / total[:, 3:]).logit(1 / 255)
        guess[:, 1 :: guess.shape[1] // 3] = colours / CONSTANT_HARMONIC
        guess[:, 0] = torch.where(self.given.reaches(cells, 0, stride), SOLID, CLEAR)
        return guess + GAIN * correction
