"""Refuse a capture whose views disagree, and name the convention or scale that reconciles them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reconbench.data.scenes.poses import PoseConvention
from reconbench.data.scenes.reprojection import Agreement, DepthSamples, Reprojection
from reconbench.errors import BadFileError
from reconbench.geometry.rgbd import View

# Overlaps are in the unit of `Agreement`, and conflict rates are fractions of the overlap.
MIN_OVERLAP = 0.15
NEGLIGIBLE_CONFLICT_RATE = 0.01
MAX_ACCEPTABLE_CONFLICT_RATE = 0.12
MIN_CONTRADICTORY_CONFLICT_RATE = 0.5
MIN_MATCH_RATIO = 1.3  # factor by which a correction must multiply the close matches
MIN_CONFLICT_RATIO = 3  # and divide the conflict rate
MIN_SCALE_ERROR = 1.15  # a smaller factor is drift or calibration error, not another unit
MIN_RELIEF = 0.015  # as a fraction of the depth; matches on one plane may be accidental
MIN_WIDE_BASELINE = 0.1  # as a fraction of the depth; closer cameras hide a wrong convention
OUTLIER_TOLERANCE = 0.2  # as a fraction of the depth
RELATIVE_BASELINES = np.geomspace(0.005, 10, 64)  # searched values of `relative_baseline`
PEAK_LEVEL = 0.95  # fraction of the best score above which a scale fits equally well
COMMON_DEPTH_UNITS = (1, 0.01, 0.001, 1 / 5000, 1 / 4000, 0.0001)  # metres per stored value
OVERRIDE_ADVICE = (
    "If the capture is correct, set check_consistency to false "
    "(in prepare_scenes, or with --no-check-consistency)"
)


class Correction(NamedTuple):
    """Another interpretation of a capture's stored poses and depths."""

    convention: PoseConvention
    translation_scale: float  # dividing the depths by it has the same effect
    reprojection: Reprojection
    agreement: Agreement
    mistake_count: int  # of the convention's fields and the scale, how many it changes


def check_consistency(
    views: list[View], path: Path, convention: PoseConvention, depth_unit: float
) -> list[int]:
    """Raise `BadFileError` if `views` disagree. Return the indices of isolated outlier views.

    `path` holds the poses, which were read in `convention`. The depths were read with `depth_unit`.
    Views with no overlap are accepted, unless another interpretation makes them clearly agree.
    """
    if len(views) < 2:
        return []
    samples, poses = DepthSamples(views), np.array([view.camera.pose for view in views])
    reprojection = samples.apply_poses(poses)
    agreement = reprojection.measure_agreement()
    # Cameras at one position can agree by symmetry, as inverted poses of an orbit do.
    is_tested = (
        agreement.overlap >= MIN_OVERLAP and reprojection.relative_baseline > RELATIVE_BASELINES[0]
    )
    if not is_tested or agreement.conflict_rate > NEGLIGIBLE_CONFLICT_RATE:
        is_plausible = is_tested and _is_acceptable(agreement)
        corrections = [
            correction
            for correction in _list_corrections(samples, poses, convention, is_plausible)
            if _is_convincing(correction, agreement, is_tested)
        ]
        if corrections:
            best, scale = _choose_correction(corrections), None
            if best.translation_scale != 1:
                corrected_poses = convention.reinterpret_poses(poses, best.convention)
                scale = _estimate_round_scale(views, corrected_poses, depth_unit)
            causes = best.convention.describe_differences(convention)
            message = _describe_correction(causes, scale, depth_unit)
            raise BadFileError(path, f"{message}. {OVERRIDE_ADVICE}")
    if _is_contradictory(agreement):
        raise BadFileError(
            path,
            f"the views disagree: {agreement.conflict_rate:.0%} of their overlapping points lie "
            "where another view measured empty space, and no other pose convention or depth scale "
            "makes them agree; check the intrinsics, and that each pose belongs to its frame. "
            + OVERRIDE_ADVICE,
        )
    overlaps, conflict_rates = reprojection.measure_views(OUTLIER_TOLERANCE)
    is_outlier = (overlaps >= MIN_OVERLAP) & (conflict_rates >= MIN_CONTRADICTORY_CONFLICT_RATE)
    return np.flatnonzero(is_outlier).tolist()


def _is_acceptable(agreement: Agreement) -> bool:
    return (
        agreement.matches >= MIN_OVERLAP
        and agreement.trimmed_conflict_rate <= MAX_ACCEPTABLE_CONFLICT_RATE
    )


def _is_contradictory(agreement: Agreement) -> bool:
    return (
        agreement.overlap >= MIN_OVERLAP
        and agreement.trimmed_conflict_rate >= MIN_CONTRADICTORY_CONFLICT_RATE
    )


def _list_corrections(
    samples: DepthSamples, poses: np.ndarray, convention: PoseConvention, is_plausible: bool
) -> Iterator[Correction]:
    """Yield each convention at the stored scale and at its best scale.

    To save time, a capture that `is_plausible` is searched for one mistake, not for both at once.
    """
    for alternative in convention.list_alternatives():
        reprojection = samples.apply_poses(convention.reinterpret_poses(poses, alternative))
        scales = [] if alternative == convention else [1.0]
        if alternative == convention or not is_plausible:
            scale = _fit_translation_scale(reprojection)
            scales += [scale] if max(scale, 1 / scale) >= MIN_SCALE_ERROR else []
        for scale in scales:
            mistake_count = len(alternative.describe_differences(convention)) + (scale != 1)
            agreement = reprojection.measure_agreement(scale)
            yield Correction(alternative, scale, reprojection, agreement, mistake_count)


def _fit_translation_scale(reprojection: Reprojection) -> float:
    if not 0 < (relative_baseline := reprojection.relative_baseline) < np.inf:
        return 1

    def compute_scores(scales: np.ndarray) -> np.ndarray:
        return np.array([reprojection.measure_agreement(scale).score for scale in scales])

    coarse_scales = RELATIVE_BASELINES / relative_baseline
    scales = coarse_scales[compute_scores(coarse_scales).argmax()] * np.geomspace(0.6, 1 / 0.6, 41)
    scores = compute_scores(scales)
    # With short baselines the peak is flat, and its centre is more reliable than its maximum.
    weights = np.maximum(scores - PEAK_LEVEL * scores.max(), 0)
    if not weights.any():
        return 1
    return float(np.exp(np.average(np.log(scales), weights=weights)))


def _is_convincing(correction: Correction, original: Agreement, is_tested: bool) -> bool:
    """Return whether `correction` agrees so much better than `original` that it must be meant."""
    corrected = correction.agreement
    if not _is_acceptable(corrected):
        return False
    if _is_contradictory(original):
        return True
    has_fewer_conflicts = (
        corrected.conflict_rate <= original.conflict_rate / MIN_CONFLICT_RATIO
        or (
            not _is_acceptable(original)
            and corrected.trimmed_conflict_rate
            <= original.trimmed_conflict_rate / MIN_CONFLICT_RATIO
        )
    )
    is_improvement = (
        has_fewer_conflicts and corrected.close_matches >= MIN_MATCH_RATIO * original.close_matches
    )
    if is_tested:
        # One miscalibrated camera can pull the best scale some way from the true one.
        is_due_to_one_view = (
            original.trimmed_conflict_rate < MAX_ACCEPTABLE_CONFLICT_RATE / 2
            and correction.mistake_count == 1
            and 0 < abs(np.log2(correction.translation_scale)) < 1
        )
        is_candidate = is_improvement and not is_due_to_one_view
    elif original.overlap < MIN_OVERLAP:
        is_candidate = _has_strong_evidence(correction, original)
    else:  # the cameras are at one position, where they overlap as much as views can
        is_candidate = is_improvement or (
            corrected.conflict_rate <= original.conflict_rate + NEGLIGIBLE_CONFLICT_RATE
            and corrected.matches >= original.matches / 4
        )
    return is_candidate and _has_unique_scale(correction)


def _has_strong_evidence(correction: Correction, original: Agreement) -> bool:
    """Return whether `correction` is too good to be an accident of views that do not overlap.

    The more mistakes it assumes, the more it must achieve.
    """
    _, scale, reprojection, corrected, mistake_count = correction
    return (
        corrected.matches >= original.matches + 2 * MIN_OVERLAP * mistake_count**2
        and corrected.trimmed_conflict_rate <= MAX_ACCEPTABLE_CONFLICT_RATE / mistake_count
        and (mistake_count == 1 or scale * reprojection.relative_baseline >= MIN_WIDE_BASELINE)
        and reprojection.measure_relief(scale) >= MIN_RELIEF
    )


def _has_unique_scale(correction: Correction) -> bool:
    """Return whether other scales fail. Views of a bare plane agree at any scale, by accident."""
    neighbours = [
        correction.reprojection.measure_agreement(factor * correction.translation_scale)
        for factor in (1 / 4, 1 / 2, 0.8, 1.25, 2, 4)
    ]
    best = correction.agreement
    return all(
        neighbours[index].close_matches < 0.8 * best.close_matches for index in (0, -1)
    ) and any(
        neighbour.overlap >= MIN_OVERLAP / 2 and neighbour.conflict_rate > best.conflict_rate + 0.05
        for neighbour in neighbours
    )


def _choose_correction(corrections: list[Correction]) -> Correction:
    """Return the simplest of the best `corrections`."""
    corrections = list(filter(_has_unique_scale, corrections)) or corrections
    min_score = 0.8 * max(correction.agreement.score for correction in corrections)
    return min(
        corrections,
        key=lambda c: (c.agreement.score < min_score, c.mistake_count, -c.agreement.score),
    )


def _estimate_round_scale(views: list[View], poses: np.ndarray, depth_unit: float) -> float:
    """Return a scale near the best one that gives a common depth unit, or has few digits."""
    reprojection = DepthSamples(views, oversampling=6).apply_poses(poses)
    fitted = _fit_translation_scale(reprojection)
    min_score = PEAK_LEVEL * reprojection.measure_agreement(fitted).score
    exponent = 1 if fitted > 1 else -1
    candidates = [depth_unit / unit for unit in COMMON_DEPTH_UNITS]
    candidates += [float(f"{fitted**exponent:.{digits}g}") ** exponent for digits in (1, 2)]
    for scale in candidates:
        is_near = abs(np.log(scale / fitted)) < 0.11
        if is_near and reprojection.measure_agreement(scale).score >= min_score:
            return scale
    return fitted


def _describe_correction(pose_causes: list[str], scale: float | None, depth_unit: float) -> str:
    causes, remedies = list(pose_causes), ["convert the poses"] if pose_causes else []
    if scale:
        causes.append(
            f"the scale of the poses' translations is {1 / scale:.4g} times that of the depths"
        )
        remedies.append(
            f"multiply the translations by {scale:.4g} to get metres or, if they are in metres, "
            f"set depth_unit to {depth_unit / scale:.4g} instead of {depth_unit:.4g} "
            "(in prepare_scenes, or with --depth-unit)"
        )
    return (
        f"the views' depths disagree, but would agree if {' and '.join(causes)}; "
        f"{', and '.join(remedies)}"
    )
