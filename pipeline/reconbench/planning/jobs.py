"""A job: one run of one stage, in a folder named after everything that decides its result."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from reconbench import __version__
from reconbench.digests import digest
from reconbench.files import write_text
from reconbench.planning.code import bytes_digest, code_digest, describe_plugins, sources_of

OUTPUTS = {
    "fetch": "credits.csv",
    "weights": "weights.safetensors",
    "fetch_scenes": "credit.txt",
    "fetch_lpips": "lpips.safetensors",
    "prepare": "shard.h5",
    "prepare_scene": "scene.h5",
    "furnish": "scene.h5",
    "split": "index.json",
    "train": "weights.safetensors",
    "train_scenes": "model.safetensors",
    "calibrate": "model.safetensors",
    "pin": "model.safetensors",
    "extract": "meshes.json",
    "reference": "meshes.json",
    "external": "meshes.json",
    "export": "shapes.csv",
    "render": "views.json",
    "splat": "views.json",
    "score": "scores.csv",
    "score_input": "scores.csv",
    "score_views": "scores.csv",
    "curve": "scores.csv",
    "probe": "scores.csv",
    "aggregate": "table.csv",
    "gallery": "gallery.png",
    "stage_gallery": "gallery.png",
    "few_shot": "table.csv",
    "convergence": "table.csv",
    "robustness": "table.csv",
    "scene_table": "table.csv",
    "scene_gallery": "gallery.png",
    "claims": "table.csv",
    "costs": "costs.csv",
    "report": "report.html",
}


class Job:
    def __init__(
        self,
        stage: str,
        name: str,
        arguments: dict[str, Any],
        *,
        modules: tuple[str, ...] = (),
        locations: dict[str, Any] | None = None,
        contents: object = None,
        after: tuple["Job", ...] = (),
        data: str = "",
    ) -> None:
        """`arguments` go to the stage's `run`; a job among them becomes the path of its output.

        `modules` are those that the stage imports by name. `locations` are arguments that say
        only where things are, and `contents` stands for them in the key, so that moving a file
        reruns nothing. Jobs in `after` must finish first, but do not affect the result.
        """
        self.stage, self.name = stage, name
        self.after, self.needs = after, list(after)
        self.arguments = self._plain(arguments)
        self.locations = self._plain(locations or {})
        self.modules = (f"reconbench.stages.{stage}", *modules)
        self.code = code_digest(*self.modules)
        self.key = digest(stage, self.arguments, contents, self.code)
        self.data: str = data or next((job.data for job in self.needs if job.data), "")
        self.folder = Path("work", stage, f"{name}-{self.key}")
        self.output = self.folder / OUTPUTS[stage]

    def write_spec(self, running: dict[str, Any] | None = None, **more: Any) -> Path:
        """The file that `python -m reconbench.stages` takes. `running` says how, not what."""
        sources = sources_of(*self.modules)
        spec = {
            "stage": self.stage,
            "name": self.name,
            "output": str(self.output),
            "key": self.key,
            "code_version": f"{__version__}+{self.code}",
            "modules": self.modules,
            "inputs": [str(job.output) for job in self.needs if job not in self.after],
            "sources": sources,
            "sources_digest": bytes_digest(sources, as_planned=True),
            "plugins": describe_plugins(*self.modules),
            "data_digest": self.data,
            "running": running or {},
            **more,
            "arguments": self.arguments,
            "locations": self.locations,
        }
        path, text = self.folder / "job.json", json.dumps(spec, indent=1)
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            write_text(path, text)
        return path

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Job):
            self.needs.append(value)
            return str(value.output)
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        if isinstance(value, dict):
            return {key: self._plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        return str(value) if isinstance(value, Path) else value


def with_ancestors(jobs: Iterable[Job]) -> list[Job]:
    """Each job once, after the jobs that it needs."""
    found: dict[Path, Job] = {}

    def add(job: Job) -> None:
        if job.folder not in found:
            for each in job.needs:
                add(each)
            found[job.folder] = job

    for job in jobs:
        add(job)
    return list(found.values())
