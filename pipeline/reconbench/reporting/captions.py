"""What a reader must know to interpret a table."""

from collections.abc import Mapping

from reconbench.options import Options
from reconbench.scoring.protocols import F_SCORE_DISTANCE, PROTOCOLS

SCOPES = {
    "smoke": "The smoke preset only proves that the pipeline runs.",
    "quick": "The quick preset ranks early learning on small data, not the papers' final models.",
}

SCENE_SCORING = (
    "PSNR, SSIM and LPIPS (VGG) are of the whole held-out view, and the depth error is the mean "
    "square in m² where the true depth is known. Scores are means over scenes."
)


class Context(Options):
    title: str
    note: str
    protocol: str
    data: str
    split: str
    split_digest: str
    preset: str
    changed: list[str]
    samples: int

    @property
    def averaging(self) -> str:
        return PROTOCOLS[self.protocol].averaging

    def caption(self, seeds: int, *notes: str, method: str = "") -> str:
        """`method` says how the table was scored, if not by meshes under the protocol."""
        changed = f", with {', '.join(self.changed)}" if self.changed else ""
        sentences = [
            f"{self.title}.",
            f"Data: {self.data}; {self.split} split, digest {self.split_digest}.",
            f"Preset: {self.preset}{changed}.",
            method or self.scoring(self.protocol),
            f"95% intervals: {interval_covers(seeds, self.protocol)}.",
            "All methods are re-implementations.",
            *notes,
            self.note,
            SCOPES.get(self.preset, ""),
        ]
        return " ".join(filter(None, sentences))

    def scoring(self, name: str) -> str:
        if name == "scenes":
            return SCENE_SCORING
        protocol = PROTOCOLS[name]
        scores = {
            "fs": f"FS is the F-score at {F_SCORE_DISTANCE}",
            "iou": f"IoU is of {protocol.iou_points:,} points in ±{protocol.iou_cube}",
        }
        others = ", ".join(scores[each] for each in protocol.headline if each in scores)
        return (
            f"Protocol {name}: CD is the {protocol.chamfer}, {others}, with "
            f"{self.samples:,} samples per surface. Scores are means over {protocol.averaging}; an "
            "empty prediction gets the worst of each. A field that never reaches its level is "
            "meshed around its highest values."
        )


def describe_lowered_levels(counts: Mapping[str, int]) -> str:
    """Say how many predictions were meshed below their level. `counts` is by row name."""
    rows = ", ".join(f"{name} ({count})" for name, count in counts.items() if count)
    if not rows:
        return "No level was lowered."
    return f"Predictions meshed at a lowered level, over all seeds: {rows}."


def interval_covers(seeds: int, protocol: str) -> str:
    units = "scenes" if protocol == "scenes" else "groups of shapes"
    if seeds > 1:
        return f"Student's t and bootstrap over {units} and {seeds} training seeds"
    return f"Student's t and bootstrap over {units} only, not over training seeds"
