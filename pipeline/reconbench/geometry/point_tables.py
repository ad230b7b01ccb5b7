"""Point clouds as text, the way scanners, people and spreadsheets write them."""

import csv
import io
import json
import re
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reconbench.geometry.limits import check_count
from reconbench.geometry.point_columns import find_candidate_columns, find_coordinate_columns
from reconbench.geometry.point_files import Cloud, NoPointsError, make_cloud

if TYPE_CHECKING:
    import pandas as pd

SAMPLE_LINE_COUNT = 300  # the first lines, from which the layout is inferred
_NAN = r"[-+]?(nan(\(\w*\))?|na|1\.#(qnan|snan|ind|inf)\d*)"  # with R's and Windows' spellings
_NUMBER = re.compile(
    rf"[-+]?((\d{{1,3}}( \d{{3}})+|\d)([\d.,]*[\d.])?|[.,]\d+)(e[-+]?\d+)?|[-+]?inf|{_NAN}", re.I
)
_FLOAT = r"(?ai)\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)\s*"
# A spreadsheet's errors (#N/A, #DIV/0!, #####) and labels such as #12 are cells, not comments.
_COMMENT = re.compile(
    r"^[ \t]*#(?!N/A|[A-Z/0]+[!?]|#*\d*[,;]|#{2,}\t *[-\d]).*|[ \t]#(?!N/A|[A-Z/0]+[!?]|\d).*"
    r"|(?<=\d)#(?!\d).*|^(//|%|```).*",
    re.MULTILINE,
)
_COMMENTED_ROW = re.compile(r"^[ \t]*#+\d.*", re.MULTILINE)
_COUNT_LINE = re.compile(r"\n *(\d{1,18})[ \t,;]*(?=\n)")
_SUMMARY_LABEL = (
    r"(?i)\W*((sub|grand )?totals?|sum|mean|average|avg|median|(min|max)(imum)?|count|range"
    r"|std|std?\W*dev|standard deviation|variance)\W*"
)


class TableLayout(NamedTuple):
    """The form that most rows have."""

    separator: str  # empty for white space
    column_count: int
    numeric_columns: list[int]
    decimal_mark: str


def parse_points(content: bytes) -> Cloud:
    """Read a table of points from a file's bytes. Raise ValueError with the cause."""
    text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), "replace").read()
    if content.startswith(b"PK\3\4") or text.count("\0", 0, 1000) > 100:
        raise ValueError("expected text, got a workbook or other binary data; save it as CSV")
    return parse_point_table(text.replace("\0", "\N{REPLACEMENT CHARACTER}"))


def parse_point_table(text: str) -> Cloud:
    """Read the columns named as x, y and z, or else the first three that hold numbers.

    A line with a single integer before the first point starts a scan of that many points, as in
    PTS files. Raise ValueError with the cause.
    """
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
    if not text.strip():
        raise NoPointsError("the file is empty")
    check_count(text.count("\n"), "lines")
    if not re.match(r"(\s*(#|//).*\n)*\s*\d{1,18}[ \t,;]*(\n|$)", text[:10_000]):
        return make_cloud(*_parse_table(text))
    preamble, *parts = _COUNT_LINE.split(f"\n{text}\n")
    scans, warnings = [], list[str]()
    for declared_count, scan_text in zip(map(int, parts[::2]), parts[1::2], strict=True):
        points, scan_warnings = (
            _parse_table(preamble + scan_text) if scan_text.strip() else (np.zeros((0, 3)), ())
        )
        if len(points) != declared_count:
            raise ValueError(
                f"truncated or damaged: it declares a count of {declared_count} points, "
                f"but {len(points)} follow"
            )
        scans.append(points)
        warnings += scan_warnings
    return make_cloud(np.concatenate(scans), tuple(warnings))


def _parse_table(text: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the points [N, 3] of one table, missing ones included, and the warnings."""
    layout = _infer_layout(_get_sample_lines(text))
    if 0 in layout.numeric_columns and "#" in text:  # no label starts a row, so "#4,5,6" is none
        text = _COMMENTED_ROW.sub("", text)
    lines = _get_sample_lines(text)
    start_index, names = _find_header(lines, layout)
    if layout.separator == "," and 0 < len(names) < layout.column_count - 1:
        raise ValueError("it has more columns than names; are its decimal marks commas too?")
    body = text.split("\n", start_index)[-1]
    if any(marker in body for marker in "#/%`"):
        body = _COMMENT.sub("", body)
    if names and names[0] != "0":  # concatenated files repeat the header
        body = body.replace(f"\n{lines[start_index - 1]}\n", "\n")
    table = _read_cells(body, layout, max(len(names), layout.column_count))
    table, summary_count = _drop_labelled_summaries(table)
    if not len(table):
        raise NoPointsError("it holds no points")
    columns = _select_columns(names, table, layout)
    points = _convert_coordinates(table[columns], body, layout)
    _check_row_lengths(table, layout, has_header=bool(names))
    if _is_last_row_sum(points):
        points, summary_count = points[:-1], summary_count + 1
    warning = f"dropped {summary_count} summary rows, such as a total"
    return points, (warning,) if summary_count else ()


def _get_sample_lines(text: str) -> list[str]:
    return text[: 10**6].split("\n", SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT]


def _split_cells(line: str, separator: str) -> list[str]:
    """Return the cells of `line`, without the empty ones at its end."""
    line = line[:10_000].strip(" ") if separator else line[:10_000].replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True), [])
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _infer_layout(lines: list[str]) -> TableLayout:
    """Return the most common layout among the `lines` that hold three numbers."""
    rows: dict[str, list[list[str]]] = {separator: [] for separator in (";", "\t", "", ",")}
    for line in (_COMMENT.sub("", line) for line in lines):
        for separator, separator_rows in rows.items():
            cells = _split_cells(line, separator)
            # In "1, 2, 3" the comma separates, and in "1,5 2,5 3,5" it does not.
            if _count_numbers(cells) >= 3 and (separator or not re.search(r"\d, ", line)):
                separator_rows.append(cells)
                break
    if rows[""] and all(cell and " " not in cell for cells in rows["\t"] for cell in cells):
        rows[""] += rows.pop("\t")  # tabs and spaces are mixed
    separator = max(rows, key=lambda separator: len(rows[separator]))
    if not (sample := rows[separator]):
        raise ValueError("no line has three numbers, for x, y and z")
    length_counts = Counter(sorted(map(len, sample)))
    column_count = length_counts.most_common(1)[0][0]
    columns = list(zip(*(cells for cells in sample if len(cells) == column_count), strict=True))
    numeric_columns = [
        index
        for index, cells in enumerate(columns)
        if _count_numbers(list(cells)) >= len(cells) / 2
    ]
    numbers = [cell for index in numeric_columns for cell in columns[index]]
    return TableLayout(
        separator, column_count, numeric_columns, _infer_decimal_mark(numbers, separator)
    )


def _infer_decimal_mark(numbers: list[str], separator: str) -> str:
    """Return "." or ",". Raise ValueError if the mark can be a thousands separator instead."""
    mark = "," if any("," in number for number in numbers) else "."
    marked_numbers = [number for number in numbers if mark in number]
    if (
        marked_numbers
        and mark != ("," if separator == ";" else ".")
        and all(re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", number) for number in marked_numbers)
        and any(re.fullmatch(r"-?\d{3}", number) for number in numbers[: 3 * len(marked_numbers)])
    ):
        raise ValueError(
            f"the {mark!r} in {marked_numbers[0]} can be a decimal mark or a thousands separator; "
            "save the table without thousands separators, and with a fixed number of decimals"
        )
    return mark


def _find_header(lines: list[str], layout: TableLayout) -> tuple[int, list[str]]:
    """Return the index of the first point's line, and the column names, which may be absent."""
    names: list[str] = []
    has_axis_names, faulty_index = False, None
    for index, line in enumerate(lines):
        cells = _split_cells(_COMMENT.sub("", line), layout.separator)
        number_count = _count_numbers(cells)
        if not has_axis_names and _is_numbered_header(cells, lines[index + 1 :], layout):
            return index + 1, cells
        numeric_cells = [cells[i] for i in layout.numeric_columns[:3] if i < len(cells)]
        if _count_numbers(numeric_cells) == 3:
            return index if faulty_index is None else faulty_index, names
        has_other_separator = re.fullmatch(r"\s*([-+]?\d[\d.]*[\s,;]+){2,}[-+]?[\d.]+\s*", line)
        if number_count >= (1 if has_axis_names else 2) or has_other_separator:
            # A faulty first point is no title, unless the header is still to come.
            faulty_index = index if faulty_index is None else faulty_index
            continue
        is_comment, header = not cells, re.sub(r"^[#/% ]*([\w ]+: )?", "", line)  # "# columns: "
        if not layout.separator:
            header = re.sub(r"\s+(?=[(\[])", "", header.replace(",", " "))  # "x (mm)" is one name
        cells = _split_cells(line if line.startswith("#,") else header, layout.separator)
        if find_coordinate_columns(cells):
            names, has_axis_names, faulty_index = cells, True, None
        elif len(cells) == layout.column_count and not (has_axis_names or is_comment):
            if not layout.separator and not re.search(r"(?i)\b(x|lat|latitude|theta)\b", header):
                continue  # any title can have as many words as there are columns
            is_unit_row = bool(names) and len(set(cells)) < len(cells)
            names = names if is_unit_row or faulty_index is not None else cells
    return faulty_index or 0, names


def _is_numbered_header(cells: list[str], later_lines: list[str], layout: TableLayout) -> bool:
    """Tell whether `cells` are the names 0, 1, 2, … that pandas gives to an array's columns."""
    names = cells[1:] if cells[:1] in ([""], ["index"], ["Unnamed: 0"]) else cells
    if len(names) < 3 or names != [str(index) for index in range(len(names))]:
        return False
    later_cells = (cell for line in later_lines for cell in _split_cells(line, layout.separator))
    if names is cells and all(re.fullmatch(r"[-+]?\d*", cell) for cell in later_cells):
        raise ValueError(
            f"the first row, {', '.join(cells)}, can be a header or a point; "
            "start the table with a header that names x, y and z"
        )
    return True


def _read_cells(body: str, layout: TableLayout, column_count: int) -> "pd.DataFrame":
    """Read the rows that are not empty. An additional last column holds any surplus cell."""
    import pandas as pd

    columns = list(range(column_count + 1))
    header = (layout.separator or " ").join(map(str, columns))
    try:
        table = pd.read_csv(
            io.BytesIO(f"{header}\n{body}".encode()),
            sep=layout.separator or r"\s+",
            decimal=layout.decimal_mark if layout.separator != "," else ".",
            usecols=columns,
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except ValueError as error:
        raise ValueError(f"its lines are not columns of numbers ({error})") from None
    return table.set_axis(columns, axis=1).dropna(how="all")


def _drop_labelled_summaries(table: "pd.DataFrame") -> tuple["pd.DataFrame", int]:
    """Return `table` without the rows labelled Total, Mean and so on, and the number of those."""
    is_summary = np.zeros(len(table), bool)
    for _, cells in table.select_dtypes(exclude="number").items():
        labels = [cell for cell in cells.dropna().unique() if not str(cell)[-1:].isdigit()]
        matches = cells.isin([cell for cell in labels if re.fullmatch(_SUMMARY_LABEL, str(cell))])
        if matches.mean() < 0.5:  # otherwise the label describes the points
            is_summary |= matches.to_numpy()
    return (table[~is_summary] if is_summary.any() else table), int(is_summary.sum())


def _is_last_row_sum(points: np.ndarray) -> bool:
    """Tell whether the last of `points` is the sum of the others, and outside their bounds."""
    others, last = points[:-1], points[-1]
    with np.errstate(all="ignore"):
        return bool(
            len(others) > 3
            and np.allclose(others.sum(axis=0), last, rtol=1e-3, atol=0)
            and (np.abs(last) > np.abs(others).max(axis=0)).any()
        )


def _select_columns(names: list[str], table: "pd.DataFrame", layout: TableLayout) -> list[int]:
    """Return the indices of x, y and z. Raise ValueError if they are ambiguous."""
    columns = find_coordinate_columns(names)
    # R omits the first name, and other programs the last.
    if 0 < len(names) < layout.column_count and (
        not columns or len(names) + 1 == layout.column_count
    ):
        raise ValueError(
            f"its header has {len(names)} names for {layout.column_count} columns; name them all"
        )
    if columns:
        if not layout.separator and len(names) > layout.column_count and max(columns) > 2:
            # Surplus words before x, from a title or a name with a space, shift the indices.
            if layout.column_count > 3:
                raise ValueError("its header has more names than its rows have cells")
            return [sorted(columns).index(column) for column in columns]
        return columns
    if names:
        columns = find_candidate_columns(names, layout.numeric_columns)
    else:
        columns = list(range(min(layout.numeric_columns, default=0), layout.column_count))
        columns[3:] = [index for index in columns[3:] if index in layout.numeric_columns]
    if len(columns) < 3:
        raise ValueError("fewer than three columns hold numbers, for x, y and z")
    if len(columns) > 3 and len(table) > 3:
        _check_leading_columns(table[columns[:6]])
    return columns[:3]


def _check_leading_columns(table: "pd.DataFrame") -> None:
    """Raise ValueError if an identifier or a normal seems to precede the coordinates."""
    import pandas as pd

    values = table.apply(pd.to_numeric, errors="coerce").dropna().to_numpy(float)
    if len(values) < 4 or not np.isfinite(values).all():
        return
    is_integer = (values == values.round()).all(axis=0)
    advice = "add a header that names x, y and z"
    is_increasing = (np.diff(values[:, 0]) > 0).all()
    is_permutation = (np.diff(np.sort(values[:, 0])) == 1).all()
    if is_integer[0] and (is_increasing or is_permutation or not is_integer[1:4].any()):
        raise ValueError(f"its first column counts the lines or numbers the points; {advice}")
    if values.shape[1] == 6 and not is_integer[3:].all() and np.abs(values[:, 3:]).max() > 1.01:
        lengths = np.linalg.norm(values[:, :3], axis=1)
        if np.allclose(lengths, 1, atol=0.01):
            raise ValueError(f"its first three columns are unit vectors, like normals; {advice}")


def _convert_coordinates(table: "pd.DataFrame", body: str, layout: TableLayout) -> np.ndarray:
    """Return the three columns of `table` as floats. Raise ValueError for a faulty cell."""
    # pandas writes a missing point as three empty cells.
    if (is_incomplete := table.isna().any(axis=1) & table.notna().any(axis=1)).any():
        raise ValueError(
            f"truncated or damaged: point {is_incomplete.argmax() + 1} lacks a coordinate"
        )
    columns = []
    for _, cells in table.items():
        if cells.dtype.kind in "iuf":
            columns.append(cells.to_numpy(float))
            continue
        text = "\n".join(str(cell).replace("\n", " ") for cell in cells.tolist())
        if layout.decimal_mark == "," or "," in text:
            _check_decimal_marks(text if layout.decimal_mark == "," else body)
        text = re.sub(r" (?<=\d )(?=\d{3}\b)", "", text).replace(",", ".")
        if any(marker in text for marker in ("#", "(", "NA")):
            text = re.sub(rf"(?im)^{_NAN} *$", "nan", text)
        try:
            columns.append(np.array(text.split("\n"), float))
        except ValueError:
            index = [bool(re.fullmatch(_FLOAT, cell)) for cell in text.split("\n")].index(False)
            raise ValueError(
                f"point {index + 1} has the coordinate {cells.iloc[index]!r}, which is not a number"
            ) from None
    return np.column_stack(columns)


def _check_decimal_marks(text: str) -> None:
    """Raise ValueError if `text`, from a table with decimal commas, has a decimal point."""
    if "." in text and (
        match := re.search(r"\d+(,\d{3})+\.\d+", text) or re.search(r"\d+\.\d[\d.,]*", text)
    ):
        raise ValueError(
            f"it has both commas and points in its numbers, as in {match[0]}; save it with one "
            "decimal mark and no thousands separators"
        )


def _check_row_lengths(table: "pd.DataFrame", layout: TableLayout, has_header: bool) -> None:
    """Raise ValueError if a row has more or fewer numbers than the rest, which shifts columns."""
    import pandas as pd

    if (last_column := layout.column_count - 1) not in layout.numeric_columns:
        return  # free text may contain the separator
    is_faulty = pd.to_numeric(table.iloc[:, -1], errors="coerce").notna()
    if not layout.separator or (layout.separator == "," and not has_header):
        is_faulty |= table[last_column].isna()
    if is_faulty.any():
        raise ValueError(
            f"point {is_faulty.argmax() + 1} does not have the {layout.column_count} cells of the "
            "other rows; check it for a missing value, a decimal comma or a thousands separator"
        )
