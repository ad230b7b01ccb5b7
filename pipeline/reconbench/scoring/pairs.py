"""Scoring a user's own meshes: one pair of files, or two folders."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reconbench.digests import random_stream
from reconbench.errors import BadFileError, UserError
from reconbench.geometry.inside import contains
from reconbench.geometry.mesh import Mesh
from reconbench.geometry.mesh_files import MESH_SUFFIXES, NoSurfaceError, read_mesh
from reconbench.geometry.specks import remove_specks
from reconbench.scoring.alignment import describe_frame_mismatch
from reconbench.scoring.metrics import check_coordinate_range, score_mesh
from reconbench.scoring.protocols import METRICS, PROTOCOLS, Protocol
from reconbench.scoring.solid_truth import (
    MAX_HIDDEN_FRACTION,
    may_have_hidden_surface,
    score_against_solid,
)

MOST_THREADS = 8  # each holds a pair of meshes


class _Pair(NamedTuple):
    """A prediction and its truth, in the frame that normalises `body`."""

    predicted: Mesh
    truth: Mesh
    body: Mesh  # the truth without stray specks
    warnings: list[str]


def score(
    predicted: str | PathLike[str],
    truth: str | PathLike[str],
    protocol: str = "gin",
    samples: int = 100_000,
) -> dict[str, Any]:
    """Score a mesh against its truth, or a directory of meshes against a directory of truths.

    Directories are matched by name without the suffix, and each subdirectory is a class. If a truth
    has hidden surfaces, `solid_truth` holds the scores against the solids that tables use.
    """
    predicted, truth = Path(predicted), Path(truth)
    if protocol not in PROTOCOLS:
        raise UserError(f"the protocol is one of {', '.join(PROTOCOLS)}, not {protocol!r}")
    for path in (predicted, truth):
        if not path.exists():
            raise BadFileError(path, "no such file or folder")
    if predicted.is_dir() != truth.is_dir():
        raise UserError(f"give two files or two folders, not {predicted} and {truth}")
    truths = _meshes_in(truth) if truth.is_dir() else {truth.stem: truth}
    predictions = _meshes_in(predicted) if truth.is_dir() else {truth.stem: predicted}
    if not truths.keys() & predictions.keys():
        raise UserError(f"no mesh in {predicted} has the name of one in {truth}")

    convention = PROTOCOLS[protocol]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:

        def score_pairs(names: list[str], force_solid: bool) -> dict[str, dict[str, Any]]:
            def score_pair(name: str) -> dict[str, Any]:
                pair = _read_pair(predictions.get(name), truths[name])
                return _score_pair(pair, convention, samples, force_solid)

            return dict(zip(names, pool.map(score_pair, names), strict=True))

        records = score_pairs(list(truths), force_solid=False)
        hidden_count = sum(map(_has_hidden_surface, records.values()))
        if hidden_count:  # a mean against solids needs the solid of every truth
            remaining = [name for name, record in records.items() if "solid_truth" not in record]
            records |= score_pairs(remaining, force_solid=True)

    warnings = [warning for record in records.values() for warning in record.pop("warnings")]
    warnings += [f"{path}: has no truth" for n, path in predictions.items() if n not in truths]
    scores: dict[str, Any] = _average_records(records, convention)
    if hidden_count:
        solid_records = {name: record["solid_truth"] for name, record in records.items()}
        scores["solid_truth"] = _average_records(solid_records, convention)
        subject = f"{hidden_count} of its meshes have" if truth.is_dir() else "it has"
        warnings.append(
            f"{truth}: {subject} hidden surfaces, which count in the scores as given; tables use "
            "the scores against the solid truth, which has none"
        )
    else:
        for record in records.values():
            record.pop("solid_truth", None)
    return scores | {
        "protocol": protocol,
        "samples": samples,
        "shapes": len(records),
        "failures": sum(record["failed"] for record in records.values()),
        "per_shape": records,
        "warnings": warnings,
    }


def _read_pair(predicted_path: Path | None, truth_path: Path) -> _Pair:
    truth, predicted = read_mesh(truth_path), Mesh.empty()
    body = remove_specks(truth)
    warnings = [f"{truth_path}: {warning}" for warning in truth.warnings]
    if has_specks := body is not truth:
        warnings.append(f"{truth_path}: has stray faces, which are scored but do not set the scale")
    if predicted_path is None:
        warnings.append(f"{truth_path}: has no prediction, which counts as a failure")
    else:
        try:
            predicted = read_mesh(predicted_path)
        except NoSurfaceError as error:
            warnings.append(f"{error}, which counts as a failure")

    predicted, truth = predicted.normalised(like=body), truth.normalised(like=body)
    body = body.normalised() if has_specks else truth
    check_coordinate_range(truth_path, truth.vertices)
    check_coordinate_range(predicted_path, predicted.vertices)
    if len(predicted.faces):
        if predicted.area == 0:
            raise BadFileError(predicted_path, f"too small to measure at the scale of {truth_path}")
        messages = (*predicted.warnings, describe_frame_mismatch(predicted, body))
        warnings += [f"{predicted_path}: {message}" for message in messages if message]
    return _Pair(predicted, truth, body, warnings)


def _score_pair(
    pair: _Pair, protocol: Protocol, sample_count: int, force_solid: bool
) -> dict[str, Any]:
    """Score `pair` as given, and against the solid truth if that may differ or is forced."""
    rng = random_stream("score")
    surface = pair.truth.sample(sample_count, rng)
    scores = score_mesh(pair.predicted, surface, partial(contains, pair.truth), protocol, rng)
    record: dict[str, Any] = {**scores, "warnings": pair.warnings}
    if force_solid or may_have_hidden_surface(pair.truth, surface):
        record["solid_truth"] = score_against_solid(
            pair.predicted, pair.body, protocol, sample_count
        )
    return record


def _has_hidden_surface(record: dict[str, Any]) -> bool:
    return (
        "solid_truth" in record and record["solid_truth"]["hidden_fraction"] > MAX_HIDDEN_FRACTION
    )


def _average_records(records: dict[str, dict[str, Any]], protocol: Protocol) -> dict[str, float]:
    """Average each metric over shapes, or over the classes that their names start with."""
    strata = defaultdict(list)
    for name, record in records.items():
        by_class = protocol.averaging == "classes" and "/" in name
        strata[name.partition("/")[0] if by_class else ""].append([record[m] for m in METRICS])
    means = np.mean([np.mean(scores, axis=0) for scores in strata.values()], axis=0)
    return dict(zip(METRICS, means.tolist(), strict=True))


def _meshes_in(directory: Path) -> dict[str, Path]:
    from reconbench.data.checksums import files_in  # its imports would slow a single pair down

    meshes: dict[str, Path] = {}
    for file_name in files_in(directory):
        if (path := directory / file_name).suffix.lower() in MESH_SUFFIXES:
            name = file_name.removesuffix(path.suffix)
            if meshes.setdefault(name, path) != path:
                raise UserError(f"{meshes[name]} and {path} have the same name; keep one of them")
    return meshes
