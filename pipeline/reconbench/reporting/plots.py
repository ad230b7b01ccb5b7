"""What the plots share."""

from pathlib import Path

from matplotlib.figure import Figure

from reconbench.files import atomic


def save_plot(figure: Figure, path: Path, title: str) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize=10)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=130)
