"""What a claim says."""

from typing import Literal

from reconbench.options import Options


class Claim(Options):
    """That the row `better` beats the row `worse` by more than `threshold`."""

    paper: str
    text: str
    better: str
    worse: str
    metric: Literal["cd", "nc", "fs", "iou", "psnr", "ssim", "lpips", "depth_mse", "speedup"] = "cd"
    role: str = ""  # seen or novel; a speed-up is measured on both
    fault: str = "none"  # of the scans, where a row has been scored on several
    protocol: str = "gin"
    threshold: float = 0
