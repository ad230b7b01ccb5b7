"""Which of a table's named columns hold the coordinates of points."""

import re
from collections import defaultdict

_UNIT = re.compile(r"\s*[(\[]([^\d)\]]*)[)\]]$|[ _](mm|cm|m|km|in|ft)$")  # "x (mm)", "x_mm"
_AXIS_WORDS = {
    **dict.fromkeys(["easting", "east", "e"], 0),
    **dict.fromkeys(["northing", "north", "n"], 1),
    **dict.fromkeys(["elevation", "elev", "height", "h", "altitude", "alt", "up", "depth"], 2),
}
# The text around the axis is the vector's name: "points.x", "px", "x_coord", "points:0".
_COMPONENT_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(.*[^a-z]|)([xyz])([^a-z].*|)",
        r"(.*)([xyz])()",
        r"()([xyz])(.*)",
        r"(.*[a-z].*[^a-z\d])([012])(\W*)",
    )
]
_POSITION = re.compile(r"p|.*(point|pos|coord|vert|xyz|loc|cart|cent).*")
_OTHER_QUANTITY = re.compile(
    r"(?:n|n[xyz]|.*(?:norm|colou?r|rgb|veloc|intens|curvature|time|label|class).*|red|green|blue"
    r"|alpha|r|g|)"
)
_IDENTIFIER = re.compile(r"(.*[ _])?(id|index|idx|no|nr|number)\.?|point|pt|name|unnamed: \d+|#")


def find_coordinate_columns(names: list[str]) -> list[int] | None:
    """Return the indices of x, y and z among `names`, or None if the names do not give them.

    Raise ValueError if several columns have the same claim, or their units differ.
    """
    vectors: dict[str, tuple[list[int], ...]] = defaultdict(lambda: ([], [], []))
    for index, name in enumerate(names):
        if component := _parse_component(name):
            vectors[component[0]][component[1]].append(index)
    # A survey's names count only where x, y or z is absent: "x, y, elevation".
    for axis, indices in enumerate(vectors[""]):
        if not indices:
            indices += [i for i, name in enumerate(names) if _AXIS_WORDS.get(_strip(name)) == axis]
    complete = [
        vector_name
        for vector_name, axes in vectors.items()
        if all(axes) and not (vector_name and _OTHER_QUANTITY.fullmatch(vector_name))
    ]
    if not complete:
        return None
    positions = [vector_name for vector_name in complete if _POSITION.fullmatch(vector_name)]
    candidates = [""] if "" in complete else positions or complete
    columns = [index for name in candidates for indices in vectors[name] for index in indices]
    listed_names = ", ".join(repr(names[index]) for index in columns)
    if len(columns) > 3:
        raise ValueError(f"the columns {listed_names} are ambiguous; name exactly three x, y and z")
    units = {match[1] or match[2] for i in columns if (match := _UNIT.search(names[i].lower()))}
    if len(units) > 1:
        raise ValueError(f"the columns {listed_names} have different units; convert them to one")
    return columns


def find_candidate_columns(names: list[str], numeric_columns: list[int]) -> list[int]:
    """Return the `numeric_columns` that can be coordinates, for a header that lacks x, y or z.

    Raise ValueError if the header shows that the table has no three Cartesian coordinates.
    """
    words = [_strip(name) for name in names]
    if {"lat", "latitude"} & {*words}:
        raise ValueError("latitude and longitude are angles; project the points to x, y and z")
    if {"azimuth", "theta", "phi"} & {*words}:
        raise ValueError("its coordinates are polar; convert the points to x, y and z")
    columns = [
        index
        for index in numeric_columns
        if not (_OTHER_QUANTITY.fullmatch(words[index]) or _IDENTIFIER.fullmatch(words[index]))
    ]
    axes = [axis for axis in "xyz" if axis in words]
    # "x, y, value" is the only incomplete set of axes that leaves no doubt.
    if len(columns) < 3 or (axes and [words[index] for index in columns[:-1]] != ["x", "y"]):
        raise ValueError(f"expected columns named x, y and z, got {', '.join(names)}")
    return columns


def _strip(name: str) -> str:
    """Return `name` in lower case, without its unit."""
    return _UNIT.sub("", name.lower())


def _parse_component(name: str) -> tuple[str, int] | None:
    """Split a column's name into a vector's name and an axis: "Points:1" gives ("points", 1)."""
    for pattern in _COMPONENT_PATTERNS:
        if match := pattern.fullmatch(_strip(name)):
            return re.sub(r"[\W_]", "", match[1] + match[3]), "xyz012".index(match[2]) % 3
    return None
