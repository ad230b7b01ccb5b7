"""Networks that can start from ImageNet weights."""

import torch
from torch import Tensor, nn

from reconbench.errors import BadFileError


class Pretrained(nn.Module):
    """Names the weights that it starts from. The training stage finds and loads them."""

    def __init__(self, pretrained: str | None) -> None:
        super().__init__()
        self.pretrained = pretrained

    def load_pretrained(self, weights: dict[str, Tensor]) -> None:
        """Copy `weights` into this module, or raise `BadFileError` if one is missing."""
        for name, tensor in self.state_dict().items():
            if name.endswith("num_batches_tracked"):
                continue
            if name not in weights or weights[name].shape != tensor.shape:
                raise BadFileError(
                    self.pretrained,
                    f"has no {name} of shape {list(tensor.shape)}: pretrained weights fit only the "
                    "published layer sizes; set `pretrained` to null for others",
                )
            tensor.copy_(weights[name])

    def normalise(self, image: Tensor) -> Tensor:
        """RGB in 0..1 → what the first layer expects."""
        if not self.pretrained:
            return 3 * (1 - image)  # a white background is then 0, like the padding
        channels = zip(image.unbind(1), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), strict=True)
        return torch.stack([(x - mean) / spread for x, mean, spread in channels], -1).movedim(-1, 1)
