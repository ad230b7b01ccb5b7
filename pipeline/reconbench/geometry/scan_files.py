"""The formats of scanners and point cloud libraries: PCD, LAS, LAZ and E57."""

import io
import re
import struct
from pathlib import Path

import numpy as np

from reconbench.geometry.limits import CUT, MOST_BYTES, check_count, read_limited
from reconbench.geometry.point_files import Cloud, NoPointsError, make_cloud
from reconbench.geometry.point_tables import parse_point_table

MAX_PCD_HEADER_BYTES = 100_000
LAS_CHUNK_POINT_COUNT = 10**6
E57_PAGE_BYTES = 1024  # the last four are a checksum
E57_CHUNK_PAGE_COUNT = 4096
CRC32C_POLYNOMIAL = 0x82F63B78  # with its bits reversed


def parse_pcd(content: bytes) -> Cloud:
    """Read PCL's format: ascii, binary or binary_compressed. Raise ValueError with the cause.

    VIEWPOINT is the sensor's pose. As in PCL, it is not applied to the points.
    """
    if not content.strip():
        raise NoPointsError("the file is empty")
    data_line = re.search(
        rb"(?i)[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(\r\n|\n|\r|$)", content[:MAX_PCD_HEADER_BYTES]
    )
    if not data_line:
        raise ValueError("truncated, or not PCD: its header has no DATA line")
    header_lines = content[: data_line.start()].decode("utf-8-sig", "replace").lower().splitlines()
    header = {words[0]: words[1:] for words in map(str.split, header_lines) if words}
    point_count, field_names, field_types = _parse_pcd_header(header)
    check_count(point_count, "points")
    if not point_count:
        raise NoPointsError("it holds no points")
    encoding, body = data_line[1].decode().lower(), content[data_line.end() :]
    axis_fields = [field_names.index(axis) for axis in "xyz"]
    if encoding == "ascii":
        column_names = [
            name if index in axis_fields else "other"
            for index, name in enumerate(field_names)
            for _ in range(field_types[index].shape[0])
        ]
        rows = "\n".join(body.decode("ascii", "replace").splitlines())
        return parse_point_table(f"{point_count}\n{' '.join(column_names)}\n{rows}")
    if encoding == "binary":
        record_type = np.dtype([("", field_type) for field_type in field_types])
        if len(body) < point_count * record_type.itemsize:
            raise ValueError(CUT)
        records = np.frombuffer(body, record_type, point_count)
        return make_cloud(_stack_columns([records[f"f{index}"] for index in axis_fields]))
    if encoding != "binary_compressed":
        raise ValueError(f"DATA must be ascii, binary or binary_compressed, got {encoding}")
    # Each field is contiguous. PCL leaves the padding out, and other writers keep it.
    body = _decompress_pcd(body)
    sizes = [field_type.itemsize for field_type in field_types]
    if len(body) != point_count * sum(sizes):
        sizes = [size * (name != "_") for name, size in zip(field_names, sizes, strict=True)]
    if len(body) != point_count * sum(sizes):
        raise ValueError(f"damaged: its compressed data does not hold POINTS={point_count} points")
    columns = [
        np.frombuffer(body, field_types[index], point_count, point_count * sum(sizes[:index]))
        for index in axis_fields
    ]
    return make_cloud(_stack_columns(columns))


def _stack_columns(columns: list[np.ndarray]) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return np.hstack(columns, dtype=float)


def _parse_pcd_header(header: dict[str, list[str]]) -> tuple[int, list[str], list[np.dtype]]:
    """Return the point count, the names of the fields, and their types, each of shape [COUNT]."""
    names = header.get("fields", header.get("columns", []))
    if not {*"xyz"} <= {*names}:
        raise ValueError(f"FIELDS must include x, y and z, got {' '.join(names) or 'nothing'}")
    defaults = {"type": "f", "size": "4", "count": "1"}
    try:
        field_types = [
            np.dtype((f"<{type_code}{int(size)}", (int(count),)))
            for _, type_code, size, count in zip(
                names,
                *(header.get(key, [default] * len(names)) for key, default in defaults.items()),
                strict=True,
            )
        ]
        if "points" in header:
            point_count = int(header["points"][0])
        else:
            point_count = int(header["width"][0]) * int(header.get("height", "1")[0])
    except (IndexError, KeyError, SyntaxError, TypeError, ValueError):
        raise ValueError("its header lacks a valid SIZE, TYPE, COUNT or POINTS") from None
    if point_count < 0 or any(field_type.base.kind not in "fiu" for field_type in field_types):
        raise ValueError("its header has a negative POINTS, or a TYPE other than F, I and U")
    if any(field_types[names.index(axis)].shape != (1,) for axis in "xyz"):
        raise ValueError("COUNT must be 1 for x, y and z")
    check_count(sum(field_type.shape[0] for field_type in field_types), "values per point", 10**5)
    return point_count, names, field_types


def _decompress_pcd(body: bytes) -> bytes:
    import lzf

    if len(body) < 8:
        raise ValueError(CUT)
    compressed_size, size = struct.unpack_from("<II", body)
    check_count(size, "bytes", MOST_BYTES)
    if len(body) < 8 + compressed_size:
        raise ValueError(CUT)
    try:
        return lzf.decompress(body[8 : 8 + compressed_size], size) or b""
    except ValueError:
        raise ValueError("damaged: its compressed data is not valid LZF") from None


def parse_las(content: bytes) -> Cloud:
    """Read LAS or LAZ, with the header's scale and offset applied. Raise ValueError."""
    import laspy

    if not content:
        raise NoPointsError("the file is empty")
    try:
        # The records after the points hold no geometry. One thread, as jobs run side by side.
        reader = laspy.open(
            io.BytesIO(content), read_evlrs=False, laz_backend=laspy.LazBackend.Lazrs
        )
    except Exception as error:  # laspy lets the errors of struct and NumPy through
        raise ValueError(f"truncated, or not a readable LAS or LAZ file ({error})") from None
    header = reader.header
    check_count(header.point_count, "points")
    end_offset = header.offset_to_point_data + header.point_count * header.point_format.size
    if not header.are_points_compressed and len(content) < end_offset:
        raise ValueError(CUT)
    chunks = [np.zeros((0, 3))]
    try:
        for chunk in reader.chunk_iterator(LAS_CHUNK_POINT_COUNT):
            # The specification says that a withheld point is to be treated as deleted.
            chunks.append(np.c_[chunk.x, chunk.y, chunk.z][np.asarray(chunk.withheld) == 0])
    except Exception as error:
        raise ValueError(f"truncated or damaged LAS or LAZ points ({error})") from None
    points = np.concatenate(chunks)
    withheld_count = header.point_count - len(points)
    warning = f"dropped {withheld_count} points that are flagged as withheld"
    return make_cloud(points, (warning,) if withheld_count else ())


def read_e57(path: Path) -> Cloud:
    """Read the valid points of all scans, each moved by its pose. Raise ValueError."""
    import e57

    _verify_e57_pages(read_limited(path))
    try:
        record_counts = re.findall(
            r"""<points\b[^>]*\brecordCount=["'](\d+)""", e57.raw_xml(str(path))
        )
        check_count(sum(map(int, record_counts)), "points")
        return make_cloud(e57.read_points(str(path)).points.reshape(-1, 3))
    except BaseException as error:
        # Invalid points make the Rust library panic. That exception's class cannot be imported.
        if not isinstance(error, RuntimeError) and type(error).__name__ != "PanicException":
            raise
        raise ValueError(f"damaged, or not a readable E57 file ({error})") from None


def _verify_e57_pages(content: bytes) -> None:
    """Raise ValueError unless `content` is whole E57 pages, each with a correct CRC-32C.

    For a damaged page of points, the library prints a Rust panic on standard error.
    """
    if not content.startswith(b"ASTM-E57"):
        raise ValueError("not an E57 file" if content else "the file is empty")
    if len(content) % E57_PAGE_BYTES:
        raise ValueError(CUT)
    table = np.arange(2**16, dtype=np.uint32)  # the remainder of each 16-bit word
    for _ in range(16):
        table = (table >> 1) ^ ((table & 1) * np.uint32(CRC32C_POLYNOMIAL))
    pages = np.frombuffer(content, "<u2").reshape(-1, E57_PAGE_BYTES // 2)
    for start in range(0, len(pages), E57_CHUNK_PAGE_COUNT):
        chunk = pages[start : start + E57_CHUNK_PAGE_COUNT]
        remainders = np.full(len(chunk), 2**32 - 1, np.uint32)
        for words in chunk[:, :-2].T.copy():
            remainders = table.take(remainders.astype(np.uint16) ^ words) ^ (remainders >> 16)
        if (is_damaged := ~remainders != chunk.view(">u4")[:, -1]).any():
            offset = (start + is_damaged.argmax()) * E57_PAGE_BYTES
            raise ValueError(f"damaged: the E57 page at byte {offset:,} has a wrong checksum")
