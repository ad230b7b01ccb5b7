"""What a job asks a scheduler for."""

import math
from dataclasses import dataclass

from reconbench.data.store import SAMPLE
from reconbench.planning.jobs import Job
from reconbench.planning.plan import Plan
from reconbench.planning.settings import Settings

GPU_PRESETS = ("full", "paper")
TRAINING = ("train", "train_scenes")
WITH_NETWORK = (*TRAINING, "calibrate", "extract", "curve", "probe", "stage_gallery", "render")
SPARE_MINUTES = 15  # to start, to compile, and for work that does not go shape by shape


@dataclass(frozen=True)
class Demand:
    cores: int
    memory_mb: int
    minutes: int
    gpus: int
    environment: str  # in envs/


def demand_of(job: Job, plan: Plan, failures: int = 0, pauses: int = 0) -> Demand:
    """A failure doubles the memory and the time. A pause at the time limit doubles the time."""
    settings, cluster = plan.settings, plan.settings.cluster
    has_network = job.stage in WITH_NETWORK or bool(job.arguments.get("lpips"))
    is_minkowski = job.arguments.get("engine") == "minkowski"
    gpus = get_training_gpu_count(settings) if has_network and not is_minkowski else 0
    gpus = gpus if job.stage == "train" else min(gpus, 1)
    memory = (cluster.network_memory_mb if has_network else cluster.memory_mb) * max(gpus, 1)
    if job.stage in TRAINING:
        minutes: float = cluster.training_minutes * max(job.arguments["budget"], 1)
    else:
        minutes = SPARE_MINUTES + _shapes_handled(job, plan) * cluster.seconds_per_shape / 60
    return Demand(
        cores=max(cluster.cores_per_gpu * gpus, 1) if job.stage in TRAINING else 1,
        memory_mb=min(memory * 2**failures, cluster.most_memory_mb),
        minutes=min(math.ceil(minutes) * 2 ** (failures + pauses), cluster.most_minutes),
        gpus=gpus,
        environment="minkowski" if is_minkowski else "cuda" if gpus else "cpu",
    )


def get_training_gpu_count(settings: Settings) -> int:
    """Return how many GPUs a training must have. With 0, it may still use one that it finds."""
    return int(settings.preset in GPU_PRESETS) if settings.gpus is None else settings.gpus


def _shapes_handled(job: Job, plan: Plan) -> float:
    """Counted in the work of preparing one, which is the most that any stage spends on one."""
    if job.stage in ("export", "reference"):
        return len(plan.data.entries) / 2
    if job.stage == "prepare":
        return len(job.arguments["shapes"])
    if job.stage in ("calibrate", "curve"):
        return min(len(plan.data.entries), SAMPLE)
    if job.stage in ("extract", "external", "probe", "score", "score_input"):
        return len(job.arguments.get("shapes", plan.data.scored)) / 4
    return len(plan.data.entries) / 100
