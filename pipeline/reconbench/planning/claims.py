"""The papers' claims, as data: each says that one row is better than another."""

from itertools import product
from typing import Any

from reconbench.planning.experiments import (
    ABLATIONS,
    BASELINES,
    CURRICULUM,
    FAULTS,
    REFERENCES,
    STAGE_ABLATIONS,
    TABLES,
)
from reconbench.scoring.claim import Claim
from reconbench.scoring.protocols import ROLES


def _gin(text: str, better: str, worse: str, role: str) -> Claim:
    return Claim(paper="Any-Shot GIN", text=text, better=better, worse=worse, role=role)


def _curriculum(text: str, better: str, worse: str, **details: Any) -> Claim:
    details = {"metric": "iou", "protocol": "onet"} | details
    return Claim(paper="Curriculum transformer", text=text, better=better, worse=worse, **details)


def _sooner(text: str, worse: str, times: float) -> Claim:
    better, worse = f"{CURRICULUM.key} curve", f"{worse} curve"
    return _curriculum(text, better, worse, metric="speedup", threshold=times)


def _xnerf(text: str, better: str, worse: str, **details: Any) -> Claim:
    details |= {
        "metric": "psnr",
        "protocol": "scenes",
        "role": "novel" if "cross" in better else "seen",
    }
    return Claim(paper="X-NeRF", text=text, better=better, worse=worse, **details)


_RIVALS = [
    row
    for row in (*TABLES["voxels"].rows, *TABLES["points"].rows)
    if row.name not in (*REFERENCES, "curriculum")
]

# Rows go by their keys. A few-shot row is tuning/supervision, with the most shots that the data
# allows. "curve" stands for a row's convergence curve, and "field" for the IoU of its field.
# A line of the scenes' table is its method and its setting.
CLAIMS = [
    *(
        _gin(f"gin beats {name} on {role} classes", "gin", name, role)
        for name, role in product(BASELINES, ROLES)
    ),
    *(
        _gin(f"{text} on {role} classes", "gin", row.key, role)
        for (text, row), role in product(ABLATIONS.items(), ROLES)
    ),
    _gin("joint tuning beats per-class tuning", "joint/both", "per-class/both", "novel"),
    _gin("depth labels alone improve novel classes", "joint/depth", "untuned", "novel"),
    _sooner("curriculum trains 10× sooner than the tuned ifnet", "voxels32/ifnet", 10),
    *(_sooner(f"{part} speed up training", row.key, 1) for part, row in STAGE_ABLATIONS.items()),
    *(
        _curriculum(
            f"{part} help on novel classes",
            f"{CURRICULUM.key} field",
            f"{row.key} field",
            role="novel",
        )
        for part, row in STAGE_ABLATIONS.items()
    ),
    *(
        _curriculum(
            f"curriculum beats {row.name} at {row.task} on {role} classes",
            row.within_task("curriculum"),
            row.key,
            role=role,
        )
        for row, role in product(_RIVALS, ROLES)
    ),
    *(
        _curriculum(
            f"curriculum beats ifnet at points3000 on novel classes, with the fault: {fault}",
            "points3000/curriculum field",
            "points3000/ifnet field",
            role="novel",
            fault=fault,
        )
        for fault in FAULTS
    ),
    _xnerf(
        "one model serves many scenes within 0.5 dB of one each",
        "xnerf multi",
        "xnerf single",
        threshold=-0.5,
    ),
    _xnerf(
        "xnerf carries over to unseen scenes: it beats splat-blurred there",
        "xnerf cross",
        "splat-blurred cross",
    ),
    *(
        _xnerf(
            f"{setting}-scene xnerf beats per-scene optimisation",
            f"xnerf {setting}",
            f"dvgo {setting}",
        )
        for setting in ("single", "multi", "cross")
    ),
]
