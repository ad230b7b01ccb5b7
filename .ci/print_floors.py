"""Print each dependency of pyproject.toml at its lowest allowed version, in pip's format."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for line in project["dependencies"]:
    requirement = Requirement(line)
    (floor,) = (clause.version for clause in requirement.specifier if clause.operator == ">=")
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    if requirement.marker is None or requirement.marker.evaluate():
        print(f"{requirement.name}{extras}=={floor}")
