"""Judge each of the papers' claims by a paired comparison of two rows."""

import pandas as pd

from reconbench.planning.experiments import REFERENCES
from reconbench.reporting.captions import SCOPES, Context, interval_covers
from reconbench.reporting.scores import Scored, read_scores
from reconbench.reporting.twins import with_interval, write_table
from reconbench.scoring.claim import Claim
from reconbench.scoring.verdicts import RULE, effect_of, qualify_verdict, verdict
from reconbench.stages.runner import Running


def run(
    job: Running,
    claims: list[Claim],
    rows: dict[str, list[Scored]],
    pacemaker: str,
    context: Context,
) -> None:
    scores = {name: read_scores(runs) for name, runs in rows.items()}
    lines, cells = [], [["Paper", "Claim", "Metric", "Effect", "Verdict"]]
    for claim in claims:
        effect = effect_of(claim, scores, pacemaker)
        seeds = _count_seeds(claim, scores)
        line = {
            "paper": claim.paper,
            "claim": claim.text,
            **dict(zip(("effect", "low", "high"), effect, strict=True)),
            "seeds": seeds,
            "verdict": qualify_verdict(verdict(effect, claim.threshold), seeds),
            "metric": "_".join(filter(None, [claim.role, claim.metric])),
            "interval": interval_covers(seeds, claim.protocol),
            "scope": SCOPES.get(context.preset, ""),
            "threshold": claim.threshold,
        }
        lines.append(line)
        shown = (
            with_interval(*effect, digits=2 if claim.metric in ("speedup", "psnr") else 4)
            or "not reached"
        )
        cells.append([claim.paper, claim.text, claim.metric, shown, str(line["verdict"])])
    table = pd.DataFrame(lines)
    protocols = dict.fromkeys(claim.protocol for claim in claims)
    method = " ".join([*map(context.scoring, protocols), RULE])
    caption = context.caption(table["seeds"].min(), _describe_shapes(claims, scores), method=method)
    write_table(job.output, table, cells, caption)


def _describe_shapes(claims: list[Claim], scores: dict[str, pd.DataFrame]) -> str:
    """Count the scored shapes by role. Scenes and the samples behind curves are left out."""
    names = {c.better for c in claims if c.protocol != "scenes" and c.metric != "speedup"}
    if not names:
        return ""
    roles = pd.concat([scores[name] for name in names]).drop_duplicates("shape")["role"]
    return f"{sum(roles == 'seen')} seen and {sum(roles == 'novel')} novel shapes are scored."


def _count_seeds(claim: Claim, scores: dict[str, pd.DataFrame]) -> int:
    """Count the seeds of the claim's trained row that has fewest.

    A reference row learns nothing, so its one run is exact. A pinned or external row is one run
    of something that was trained, and counts as one seed.
    """
    trained = [
        name  # as in "voxels32/ifnet field" or "splat-blurred cross"
        for name in (claim.better, claim.worse)
        if name.partition(" ")[0].rpartition("/")[2] not in REFERENCES
    ]
    return min((scores[name]["seed"].nunique() for name in trained), default=1)
