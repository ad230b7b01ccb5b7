"""The report's parts that need no browser."""

import base64
import zlib

import numpy as np
import pandas as pd
import pytest

from helpers import ROOT, as_trimesh, sphere
from reconbench.csv_files import write_csv
from reconbench.geometry.blocks import mesh_of_voxels
from reconbench.geometry.mesh import Mesh
from reconbench.planning.config import read_settings
from reconbench.planning.plan import Plan
from reconbench.planning.report import REPORT, add_report
from reconbench.reporting.report.embedding import STEPS_PER_UNIT, embedded_mesh
from reconbench.reporting.report.showcase import picked
from reconbench.stages.report import _credits


def unpacked(stored):
    vertices, faces = (
        np.frombuffer(zlib.decompress(base64.b64decode(stored[name])), kind).reshape(3, -1).T
        for name, kind in (("vertices", "<i2"), ("faces", "<i4"))
    )
    return Mesh(vertices / STEPS_PER_UNIT, faces)


def test_a_simplified_mesh_keeps_its_volume_and_an_empty_one_stays_empty():
    ball = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0) < 16
    for mesh in (sphere(0.4, 5), mesh_of_voxels(ball)):
        small = unpacked(embedded_mesh(mesh, 2000))
        assert len(small.faces) <= 2000 < len(mesh.faces)
        assert as_trimesh(small).volume == pytest.approx(4 / 3 * np.pi * 0.4**3, 0.03)
    assert not len(unpacked(embedded_mesh(Mesh.empty(), 2000)).vertices)


def test_cases_are_picked_by_rank_and_then_by_name():
    badness = pd.Series({"e": 5, "d": 1, "c": 1, "b": 9, "a": 2})
    assert picked(badness) == {"Typical": "a", "Best": "c", "Worst": "b"}


def test_each_shape_is_credited_with_what_is_known_of_it(tmp_path):
    columns = {
        "shape": ["007", "b"],
        "creator": ["Ann", ""],
        "credit": ["", "Lib"],
        "licence": "CC",
    }
    write_csv(path := tmp_path / "credits.csv", pd.DataFrame(columns))
    assert _credits(path).to_dict() == {"007": "Ann; CC", "b": "Lib; CC"}


@pytest.mark.parametrize(
    ("asked", "parts", "papers"),
    [([], ["table1"], {"Any-Shot GIN"}), (["scenes.csv"], ["scenes"], {"X-NeRF"})],
)
def test_it_covers_the_tables_asked_for_or_else_the_first(
    tmp_path, monkeypatch, asked, parts, papers
):
    monkeypatch.chdir(tmp_path)
    add_report(plan := Plan(read_settings({"preset": "smoke"}, ROOT)), asked)
    claims, report = (job for job in plan.jobs_of([REPORT]) if job.stage in ("claims", "report"))
    assert list(report.arguments["parts"]) == parts
    assert {claim["paper"] for claim in claims.arguments["claims"]} == papers
    others = {job.folder for job in plan.jobs_of([REPORT]) if job not in (claims, report)}
    assert others == {job.folder for job in plan.jobs_of([f"{parts[0]}.csv"])}
