"""The jobs that download, read or make RGB-D scenes."""

from pathlib import Path
from typing import Any

from reconbench.data.scenes import robot, xnerf_layout
from reconbench.data.scenes.duplicates import find_duplicates
from reconbench.data.scenes.folders import content_digest, scenes_in
from reconbench.digests import digest
from reconbench.errors import UnreadableFileError
from reconbench.planning.data_jobs import DataJobs
from reconbench.planning.jobs import Job
from reconbench.planning.settings import Settings

SEEN_SHARE = 0.6  # as in X-NeRF's six of ten
SHAPES_PER_SCENE = 3
FURNISHED_WIDTH = 640


class SceneData:
    def __init__(self, settings: Settings, shapes: DataJobs) -> None:
        self.settings, self.recipe = settings, settings.prepare_scenes
        self.contents: dict[str, str] = {}  # by scene
        self.jobs: dict[str, Job] = {}
        self.user_marks: dict[str, Path] = {}  # by scene, for the captures that `scenes` names
        self.notes: list[str] = []  # for captions
        duplicates: dict[str, str] = {}
        if settings.scenes == "furnished":
            self._furnish(shapes)
        elif settings.scenes == "robot":
            self.contents = robot.contents()
            marks = {name: robot.folder() / name / xnerf_layout.MARK for name in self.contents}
            self._read(marks, Job("fetch_scenes", "robot", {}))
        else:
            scenes_path = settings.existing("scenes", Path(settings.scenes))
            try:
                self.user_marks = scenes_in(scenes_path)
                for name, mark in self.user_marks.items():
                    self.contents[name] = content_digest(mark, self.recipe)
                items, count = list(self.user_marks.items()), _seen_count(len(self.user_marks))
                duplicates = find_duplicates(dict(items[count:]), dict(items[:count]), self.recipe)
            except OSError as error:
                cause = error.strerror or str(error)
                raise UnreadableFileError(error.filename or scenes_path, cause) from None
            self._read(self.user_marks)
        self.seen = list(self.jobs)[: _seen_count(len(self.jobs))]
        for name, original in duplicates.items():
            del self.jobs[name]
            self.notes += [f"Scene {name} is left out, as it duplicates the seen scene {original}."]
        self.unseen = [name for name in self.jobs if name not in self.seen]
        shapes.warnings += self.notes

    def digest_of(self, names: list[str]) -> str:
        """Of the views that are given and held out in those scenes."""
        return self._digest_contents([self.contents[name] for name in names])

    def is_training_digest(self, split_digest: str) -> bool:
        """Return whether a model's `split_digest` is that of the seen scenes, in any version."""
        if split_digest == self.digest_of(self.seen):
            return True
        return bool(self.user_marks) and split_digest == self._digest_contents(
            [
                content_digest(self.user_marks[name], self.recipe, is_legacy=True)
                for name in self.seen
            ]
        )

    @property
    def reading_settings(self) -> dict[str, Any] | None:
        """The settings with which the captures are read. None for scenes that are rendered here."""
        is_furnished = self.settings.scenes == "furnished"
        return None if is_furnished else self.recipe.dump_reading_settings()

    def _digest_contents(self, contents: list[str]) -> str:
        return digest(contents, self.recipe.dump_reading_settings(), self.settings.split)

    def _read(self, marks: dict[str, Path], *download: Job) -> None:
        is_robot = self.contents == robot.contents()
        self.credit = (
            robot.CREDIT if is_robot else f"the scenes in {Path(self.settings.scenes).name}"
        )
        for name, mark in marks.items():
            self.jobs[name] = Job(
                "prepare_scene",
                name,
                {"recipe": self.recipe.dump_reading_settings()},
                # The download verifies its own files, and `contents` is in the key already.
                locations={
                    "mark": mark,
                    "expected_digest": None if download else self.contents[name],
                    "check_consistency": self.recipe.check_consistency,  # changes no view
                },
                contents=self.contents[name],
                after=download,
                data=self.digest_of([name]),
            )

    def _furnish(self, shapes: DataJobs) -> None:
        """Seen scenes hold training shapes, and unseen ones shapes of novel classes."""
        self.credit = f"scenes furnished with {shapes.credit}"
        width = min(FURNISHED_WIDTH, self.recipe.longest_side)
        training = [entry for entry in shapes.entries if shapes.splits[entry.id] == "train"]
        novel = [entry for entry in shapes.entries if entry.role == "novel"] or shapes.scored
        for number in range(1, self.recipe.furnished + 1):
            pool = training if number <= _seen_count(self.recipe.furnished) else novel
            drawn = [
                pool[int(digest(number, n), 16) % len(pool)].item() for n in range(SHAPES_PER_SCENE)
            ]
            name = f"furnished{number}"
            self.contents[name] = digest([entry.model_dump() for entry in drawn], number)
            self.jobs[name] = Job(
                "furnish",
                name,
                {
                    "dataset": self.settings.source[0],
                    "shapes": drawn,
                    "number": number,
                    "width": width,
                },
                modules=shapes.download.modules[1:],
                locations=shapes.download.locations,
                after=(shapes.download,),
                data=self.digest_of([name]),
            )


def _seen_count(scenes: int) -> int:
    return round(SEEN_SHARE * scenes)
