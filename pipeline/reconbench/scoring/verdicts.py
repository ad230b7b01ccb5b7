"""Whether a claim holds."""

import pandas as pd

from reconbench.scoring.claim import Claim
from reconbench.scoring.crossings import Race
from reconbench.scoring.intervals import Estimate, paired_difference
from reconbench.scoring.protocols import PROTOCOLS
from reconbench.scoring.scales import SCALES

MIN_SEED_COUNT = 3  # for a verdict that is not provisional
VERDICTS = ("holds", "provisionally holds", "undecided", "provisionally fails", "fails")
RULE = (
    "The effect is how much lower the CD, or how much higher the IoU or PSNR, is for the row "
    "that the claim favours, as that row's table scores it; or how many times sooner it reaches "
    "the convergence table's target. A claim holds if the whole interval is above its threshold, "
    "fails if it is below, and is otherwise undecided. A verdict is provisional unless each "
    f"trained row has at least {MIN_SEED_COUNT} seeds. Intervals are not widened for the number "
    "of claims."
)


def effect_of(claim: Claim, scores: dict[str, pd.DataFrame], pacemaker: str) -> Estimate:
    """`pacemaker` names the curve that sets the target of a speed-up."""
    better, worse = scores[claim.better], scores[claim.worse]
    if claim.metric == "speedup":
        return Race(scores[pacemaker]).speedup(better, worse)
    if "fault" in better:
        better, worse = (each[each["fault"] == claim.fault] for each in (better, worse))
    better = better[better["role"] == claim.role]
    # Few-shot rows have fewer classes, and single-scene rows may have fewer scenes.
    shared = set(better["shape"]) & set(worse["shape"])
    better, worse = (each[each["shape"].isin(shared)] for each in (better, worse))
    higher, lower = (worse, better) if SCALES[claim.metric].is_lower_better else (better, worse)
    averaging = "shapes" if claim.protocol == "scenes" else PROTOCOLS[claim.protocol].averaging
    return paired_difference(higher, lower, claim.metric, averaging)


def verdict(effect: Estimate, threshold: float = 0) -> str:
    return (
        "holds" if effect.low > threshold else "fails" if effect.high < threshold else "undecided"
    )


def qualify_verdict(outcome: str, seed_count: int) -> str:
    """Mark `holds` or `fails` as provisional if `seed_count` is below `MIN_SEED_COUNT`."""
    is_firm = outcome == "undecided" or seed_count >= MIN_SEED_COUNT
    return outcome if is_firm else f"provisionally {outcome}"
