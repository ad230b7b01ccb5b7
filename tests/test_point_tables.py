"""Tables of points: headers, identifiers, summary rows, counts and ambiguous forms."""

import numpy as np
import pytest

from reconbench.errors import BadFileError
from reconbench.geometry.any_file import read_any

POINTS = np.array([[10.5, 21.25, 5], [11, 20.5, 6.75], [12.25, 23, 5.5], [10.75, 22.5, 7.25]] * 2)
POINTS += np.arange(8)[:, None]


def format_rows(template, points=POINTS):
    return "".join(template.format(*p, i=i, id=1000 + i * i) + "\n" for i, p in enumerate(points))


def read_table(directory, text, encoding="utf-8"):
    (path := directory / "scan.csv").write_bytes(text.encode(encoding))
    return read_any(path)


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("0,1,2,3,4,5", "{},{},{},0,0,1"),
        ("0 1 2", "{} {} {}"),
        ("\t0\t1\t2", "{i}\t{}\t{}\t{}"),
        ('"","V1","V2","V3"', '"{id}",{},{},{}'),
        ("ID;a;b;c", "{id};{};{};{}"),
        ("Pt,Northing,Easting,Elev,Description", "{id},{1},{0},{2},north wall"),
        ("id,X,Y,Height (m)", "{id},{},{},{}"),
        ("normal_x,normal_y,normal_z,pos_x,pos_y,pos_z", "0,0,1,{},{},{}"),
        ("nx ny nz px py pz", "0 0 1 {} {} {}"),
        ("Normals_0,Normals_1,Normals_2,Points_0,Points_1,Points_2", "0,0,1,{},{},{}"),
        ("Intensity X [m] Y [m] Z [m]", "0.5 {} {} {}"),
        ("# columns: z y x", "{2} {1} {0}"),
        ("Scanner at 1 2 3\nx y z", "{} {} {}"),
        ("Point cloud of chair", "{} {} {} 0.5"),
        ("", "{} {} {} wall, north"),
        ("", "p{i},{},{},{}"),
        ("name,x,y,z", "#{i},{},{},{}"),
        ("//Z,Y,X,R,G,B\n8", "{2},{1},{0},1,2,3"),
        ("//X Y Z Scalar field", "{} {} {} 0.5"),
        ("# Coordinates x y z of the chair", "{} {} {}"),
        ("#4,5,6", "{},{},{}\n#1.5,2,3"),
        ("", "{} {} {}#comment"),
    ],
)
def test_coordinates_are_found_under_header(tmp_path, header, template):
    cloud = read_table(tmp_path, f"{header}\n{format_rows(template)}")
    assert np.array_equal(cloud.points, POINTS) and not cloud.warnings


def test_utf16_export_is_read(tmp_path):
    cloud = read_table(tmp_path, "x\ty\tz\n" + format_rows("{}\t{}\t{}"), "utf-16")
    assert np.array_equal(cloud.points, POINTS)


def test_tabs_and_spaces_may_be_mixed(tmp_path):
    text = format_rows("{} {} {}", POINTS[:1]) + format_rows("{}\t{}\t{}", POINTS[1:])
    assert np.array_equal(read_table(tmp_path, text).points, POINTS)


def test_repeated_header_is_skipped(tmp_path):
    cloud = read_table(tmp_path, 2 * ("x,y,z\n" + format_rows("{},{},{}")))
    assert np.array_equal(cloud.points, np.r_[POINTS, POINTS])


def test_spaces_between_thousands_are_read(tmp_path):
    cloud = read_table(tmp_path, "1\xa0234,5\t2\xa0100,25\t3,5\n7,5\t8\t9\n")
    assert cloud.points.tolist() == [[1234.5, 2100.25, 3.5], [7.5, 8, 9]]


def test_scans_of_pts_file_may_differ_in_columns(tmp_path):
    first, second = format_rows("{} {} {} -9", POINTS[:3]), format_rows("{} {} {}", POINTS[3:])
    assert np.array_equal(read_table(tmp_path, f"3\n{first}0\n5\n{second}").points, POINTS)


@pytest.mark.parametrize(
    "summary", ["TOTAL,1,2,3", "Mean:,1,2,3", "Total,,,", "Maximum,1,2,3", "Summe,{},{},{}"]
)
def test_summary_row_is_dropped_with_warning(tmp_path, summary):
    text = "id,x,y,z\n" + format_rows("{i},{},{},{}") + summary.format(*POINTS.sum(axis=0))
    cloud = read_table(tmp_path, text)
    assert np.array_equal(cloud.points, POINTS) and "1 summary rows" in cloud.warnings[0]


@pytest.mark.parametrize("spelling", ["1.#QNAN", "-1.#IND00", "-nan(ind)"])
def test_windows_nan_is_missing_point(tmp_path, spelling):
    cloud = read_table(tmp_path, format_rows("{} {} {}") + f"1 2 {spelling}\n")
    assert np.array_equal(cloud.points, POINTS) and "dropped 1 points" in cloud.warnings[0]


@pytest.mark.parametrize("row", ["8,,,", "8,NA,NA,NA"])
def test_missing_point_of_pandas_and_r_is_dropped_with_warning(tmp_path, row):
    cloud = read_table(tmp_path, ",x,y,z\n" + format_rows("{i},{},{},{}") + row)
    assert np.array_equal(cloud.points, POINTS) and "dropped 1 points" in cloud.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_rows("{id} {} {} {}"), "numbers the points"),
        ("3 7 1 5\n1 4 8 2\n4 9 9 3\n2 5 6 7\n", "numbers the points"),
        (format_rows("0.6 0.8 0 {} {} {}"), "unit vectors"),
        ("0,1,2\n3,4,5\n6,7,9\n", "a header or a point"),
        ("0,1,2\n" + format_rows("{i},{},{},{}"), "3 names for 4 columns"),
        ("1.5 2 3\n" + format_rows("{},{},{}"), "point 1 lacks a coordinate"),
        ("lat,lon,alt\n" + format_rows("{},{},{}"), "latitude"),
        ("x,y,intensity\n" + format_rows("{},{},{}"), "expected columns named x, y and z"),
        ("x1,y1,z1,x2,y2,z2\n" + format_rows("{0},{1},{2},{0},{1},{2}"), "ambiguous"),
        ("x (m),y (m),z (mm)\n" + format_rows("{},{},{}"), "different units"),
        ("1,234\t567\t12\n2,500\t800\t40\n", "thousands separator"),
        (format_rows("{},{},{}") + "1,234.5,2,3\n", "point 9 does not have the 3 cells"),
        (format_rows("{} {} {} 255") + "1 2 255\n", "point 9 does not have the 4 cells"),
        (format_rows("{},{},{}") + "#DIV/0!,2,3\n", "point 9 has the coordinate '#DIV/0!'"),
        ("9\n" + format_rows("{} {} {}"), "count of 9 points, but 8 follow"),
        ("7\n" + format_rows("{} {} {}"), "count of 7 points, but 8 follow"),
    ],
    ids=lambda value: value[:20],
)
def test_ambiguous_table_is_refused_with_cause(tmp_path, text, message):
    with pytest.raises(BadFileError, match=f"scan.csv: .*{message}"):
        read_table(tmp_path, text)
