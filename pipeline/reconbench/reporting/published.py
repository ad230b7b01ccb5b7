"""The papers' own figures. They are shown beside ours, and never mixed in."""

from reconbench.reporting.twins import Published

_GIN = "Xian et al., Any-Shot GIN, 3DV 2022"
_SECOND_HAND = (
    "Mescheder et al., 2019, and Peng et al., 2020, as other papers quote them; - is unknown"
)
PUBLISHED = {
    "table1": (
        f"{_GIN}, Table 1",
        """
        Method  Seen_CD Seen_NC Seen_FS Novel_CD Novel_NC Novel_FS
        genre   0.153   0.60    0.12    0.172    0.61     0.11
        marrnet 0.116   0.68    0.15    0.127    0.69     0.13
        onet    0.081   0.78    0.25    0.145    0.72     0.15
        disn    0.070   0.77    0.33    0.124    0.72     0.20
        sdfnet  0.050   0.79    0.42    0.080    0.76     0.31
        gin     0.042   0.79    0.47    0.056    0.79     0.40
        """,
    ),
    "table2": (
        f"{_GIN}, Table 2; the names of the rows are inferred, and the last two may be swapped",
        """
        Method             Seen_CD Seen_FS Novel_CD Novel_FS
        gin                0.042   0.47    0.056    0.40
        gin-no-back-depth  0.043   0.48    0.059    0.40
        gin-object-centred 0.042   0.48    0.059    0.38
        gin-no-depth       0.060   0.35    0.086    0.25
        gin-no-pamsf       0.056   0.36    0.073    0.28
        """,
    ),
    "voxels": (
        _SECOND_HAND,
        """
        Method   Input Seen_IoU Seen_CD
        onet     32    0.703    0.109
        convonet 32    0.752    -
        input    32    0.631    0.136
        """,
    ),
    "points": (
        _SECOND_HAND,
        """
        Method   Input Seen_IoU Seen_CD Seen_NC
        onet     300   0.778    0.079   0.895
        onet     3000  0.761    0.087   0.891
        convonet 3000  0.884    0.044   0.938
        """,
    ),
}


def published_for(table: str) -> Published | None:
    """Return the published figures for `table`, or None if it has none."""
    if table not in PUBLISHED:
        return None
    where, text = PUBLISHED[table]
    cells = [[cell.replace("_", " ") for cell in line.split()] for line in text.strip().split("\n")]
    note = (
        f"Published ShapeNet results ({where}). They come from other data and the "
        "authors' models, so compare the order of the rows, not the figures."
    )
    return Published(note=note, cells=cells)
