"""CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from reconbench.files import write_text

_FORMULA = r"[=+\-@\t\r']"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value

    safe = table.copy()
    for column in table.select_dtypes(exclude="number"):
        safe[column] = table[column].map(as_text)
    write_text(path, safe.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def read_csv(path: Path, text_columns: tuple[str, ...]) -> pd.DataFrame:
    """Undoes `write_csv`. Names such as 02691156 and NA stay as they were written."""
    converters = dict.fromkeys(text_columns, lambda text: text.removeprefix("'"))
    return pd.read_csv(path, converters=converters, keep_default_na=False, na_values="")
