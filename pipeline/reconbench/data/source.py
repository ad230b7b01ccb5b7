"""What a source of shapes provides."""

import importlib
from pathlib import Path
from typing import Literal, Protocol, cast, runtime_checkable

from pydantic import PositiveInt

from reconbench.data.checksums import Checksums
from reconbench.data.tasks import Task
from reconbench.geometry.cameras import Up
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.samples import Samples
from reconbench.options import Options, Progress

SOURCES = {
    "furniture": "reconbench.data.furniture",
    "synthetic": "reconbench.data.synthetic",
    "shapenet": "reconbench.data.shapenet",
    "onet": "reconbench.data.onet_layout",
    "meshes": "reconbench.data.mesh_folder",
}
NAMED = ("furniture", "synthetic", "shapenet")  # the others are recognised in a folder
TASKS = {"onet": (Task.VOXELS32, Task.POINTS300, Task.POINTS3000, Task.SCENES)}  # if not all
SplitName = Literal["train", "validation", "test", "pool"]


class Item(Options):
    """All that is needed to load one shape."""

    id: str  # safe as a file name
    content: str = ""  # changes when the shape's files do
    file: str = ""  # within the data set
    archive: str = ""  # the zip that holds the file
    up: Up = "y"


class Entry(Item):
    """One shape, as it is known before any is loaded."""

    category: str
    group: str  # near-duplicates share a group, and so a split
    role: Literal["seen", "novel"]
    split: SplitName | None = None  # where the data set has its own
    listed_name: str = ""  # what a split file calls it
    legacy_content: str = ""  # where earlier split digests covered fewer files than `content`

    def item(self) -> Item:
        return Item(**self.model_dump(include=set(Item.model_fields)))


class Selection(Options):
    """What the user says about a data set."""

    novel_classes: list[str] | None = None
    shapes_per_class: PositiveInt | None = None
    split_file: list[Path] = []  # noqa: RUF012
    up: Up | None = None


class Source(Protocol):
    """A module with these names. `place` is the data set's folder, or the user's copy of it."""

    CREDIT: str

    def catalogue(self, place: Path | None, selection: Selection) -> list[Entry]:
        """List every shape, offline and without reading any."""

    def fetch(self, place: Path | None, progress: Progress) -> list[dict[str, str]]:
        """Make every shape available to `load`, and return their credits."""

    def load(self, item: Item, place: Path | None) -> Mesh | Samples:
        """In any units. Raises BadFileError for a shape that should be skipped."""


@runtime_checkable
class FileSource(Protocol):
    """A source of the user's own files. Only the shapes that are selected get checksums."""

    def add_contents(self, entries: list[Entry], checksums: Checksums) -> list[Entry]:
        """Set each entry's `content`, and give one `group` to entries that are known copies."""

    def compute_content(self, item: Item, checksums: Checksums) -> str:
        """Digest the files of `item` as they are now."""


def source_named(name: str) -> Source:
    return cast(Source, importlib.import_module(SOURCES[name]))
