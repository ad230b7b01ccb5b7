"""What jobs ask a scheduler for."""

from helpers import ROOT
from reconbench.planning.config import read_settings
from reconbench.planning.demands import demand_of
from reconbench.planning.plan import Plan


def demands(stage, *attempts, **config):
    plan = Plan(read_settings({"dataset": "synthetic", "scenes": "furnished"} | config, ROOT))
    job = next(job for job in plan.jobs.values() if job.stage == stage)
    return [demand_of(job, plan, *each) for each in attempts or [(0, 0)]]


def test_only_networks_get_gpus_and_only_training_gets_several():
    stages = ("prepare", "train", "extract", "score", "train_scenes", "aggregate")
    for config, expected in (
        ({"preset": "quick"}, [0, 0, 0, 0, 0, 0]),
        ({"preset": "full"}, [0, 1, 1, 0, 1, 0]),
        ({"preset": "smoke", "gpus": 4}, [0, 4, 1, 0, 1, 0]),
        ({"preset": "smoke", "gpus": 1, "engine": "minkowski"}, [0, 1, 1, 0, 0, 0]),
    ):
        assert [demands(stage, **config)[0].gpus for stage in stages] == expected


def test_a_retry_asks_for_more_up_to_the_clusters_limits():
    cluster = {"network_memory_mb": 3000, "training_minutes": 20, "most_memory_mb": 10_000}
    attempts = (0, 0), (1, 0), (0, 1), (2, 5)
    asked = demands("train", *attempts, preset="smoke", budget=2, cluster=cluster)
    assert [(each.memory_mb, each.minutes) for each in asked] == [
        (3000, 40),
        (6000, 80),
        (3000, 80),
        (10_000, 1440),
    ]


def test_how_jobs_are_run_changes_no_key():
    how = {"gpus": 2, "checkpoint_seconds": 5, "cluster": {"memory_mb": 1000}}
    plain, changed = (Plan(read_settings({"preset": "smoke"} | each, ROOT)) for each in ({}, how))
    assert plain.jobs.keys() == changed.jobs.keys()
