"""Fetch X-NeRF's scenes into the user's cache."""

from reconbench.data.scenes import robot
from reconbench.files import write_text
from reconbench.stages.runner import Running


def run(job: Running) -> None:
    robot.fetch(job.progress)
    write_text(job.output, f"{robot.CREDIT}\n{robot.URL}\n")
