"""The 27 GPS features of one animal's path. docs/gps-features.md defines them."""

import math

import numpy as np

from herdstream.models.kernel import Floats, Ints, kernel

_SUMMARY = ("mean", "sd", "min", "q1", "median", "q3", "max")

PATH_FEATURE_NAMES: tuple[str, ...] = (
    "straightness",
    *(f"speed_{statistic}_m_s" for statistic in _SUMMARY),
    "speed_autocorrelation",
    "brownian_scale_m_sqrt_s",
    "turn_resultant_length",
    "turn_autocorrelation",
    *(f"tangential_{statistic}_m_s" for statistic in _SUMMARY),
    "tangential_autocorrelation",
    "msd_coefficient_m2",
    "msd_power",
    "passage_mean_s",
    "passage_log_variance",
    "passage_autocorrelation",
    "passage_peak_radius_m",
    "passage_slope",
)

_STRAIGHTNESS = PATH_FEATURE_NAMES.index("straightness")
_SPEED = PATH_FEATURE_NAMES.index("speed_mean_m_s")
_BROWNIAN = PATH_FEATURE_NAMES.index("brownian_scale_m_sqrt_s")
_TURN = PATH_FEATURE_NAMES.index("turn_resultant_length")
_TANGENTIAL = PATH_FEATURE_NAMES.index("tangential_mean_m_s")
_MSD = PATH_FEATURE_NAMES.index("msd_coefficient_m2")
_PASSAGE = PATH_FEATURE_NAMES.index("passage_mean_s")

_PASSAGE_RADII_M = (2.5, 5.0, 10.0, 20.0, 40.0)
_FIVE_METRES = _PASSAGE_RADII_M.index(5.0)
# Passage times are taken at no more than this many fixes, which keeps their cost linear in the fixes.
_PASSAGE_CENTRES = 30
_MIN_PASSAGES = 3
_MIN_PAIRS = 3
# Below these, a length or a variance is rounding error.
_ZERO_M = 1e-6
_ZERO_VARIANCE = 1e-12


def path_features(offsets: Ints, time_s: Floats, xy: Floats, short_from_s: float) -> Floats:
    """One row of PATH_FEATURE_NAMES an animal, NaN where its fixes cannot support a feature.

    Animal i's fixes are rows offsets[i]:offsets[i + 1], in strictly increasing time. Mean squared
    displacement and first passage time use them all; the rest use those from `short_from_s` on.
    """
    features = np.full((len(offsets) - 1, len(PATH_FEATURE_NAMES)), np.nan)
    _fill_features(
        np.ascontiguousarray(offsets, np.int64),
        np.ascontiguousarray(time_s, np.float64),
        np.ascontiguousarray(xy, np.float64),
        float(short_from_s),
        features,
    )
    return features


@kernel()
def _fill_features(offsets: Ints, time_s: Floats, xy: Floats, short_from_s: float, features: Floats) -> None:
    for animal in range(len(features)):
        first, end = offsets[animal], offsets[animal + 1]
        recent = end
        while recent > first and time_s[recent - 1] >= short_from_s:
            recent -= 1
        row = features[animal]
        if end - recent >= 2:
            _fill_steps(time_s[recent:end], xy[recent:end], row)
        if end - first >= 5:
            _fill_squared_displacement(time_s[first:end], xy[first:end], row)
            _fill_passage(time_s[first:end], xy[first:end], row)


@kernel()
def _fill_steps(time_s: Floats, xy: Floats, row: Floats) -> None:
    """Straightness, speed, Brownian scale, turning and tangential velocity, from one step or more."""
    steps = len(time_s) - 1
    series = np.empty((8, steps))
    dx, dy, dt, length = series[0], series[1], series[2], series[3]
    speed, tangential, turn_cos, turn_sin = series[4], series[5], series[6], series[7]
    path_m = drift_x = drift_y = 0.0
    for k in range(steps):
        dx[k], dy[k], dt[k] = xy[k + 1, 0] - xy[k, 0], xy[k + 1, 1] - xy[k, 1], time_s[k + 1] - time_s[k]
        length[k] = math.sqrt(dx[k] * dx[k] + dy[k] * dy[k])
        speed[k] = length[k] / dt[k]
        path_m += length[k]
        drift_x += dx[k] / dt[k] / steps
        drift_y += dy[k] / dt[k] / steps
        tangential[k] = turn_cos[k] = turn_sin[k] = np.nan
        if k > 0 and length[k - 1] > _ZERO_M and length[k] > _ZERO_M:
            turn_cos[k] = (dx[k - 1] * dx[k] + dy[k - 1] * dy[k]) / (length[k - 1] * length[k])
            turn_sin[k] = (dx[k - 1] * dy[k] - dy[k - 1] * dx[k]) / (length[k - 1] * length[k])
            half_turn = math.atan2(turn_sin[k], turn_cos[k]) / 2
            arc_over_chord = half_turn / math.sin(half_turn) if half_turn != 0 else 1.0
            tangential[k] = arc_over_chord * (length[k - 1] + length[k]) / (dt[k - 1] + dt[k])
    _fill_summary(speed, row[_SPEED:])
    if steps < 2:
        return
    _fill_summary(tangential, row[_TANGENTIAL:])

    if path_m > _ZERO_M:
        net_m = math.hypot(xy[steps, 0] - xy[0, 0], xy[steps, 1] - xy[0, 1])
        row[_STRAIGHTNESS] = 1.0 if net_m > path_m else net_m / path_m

    scatter = 0.0
    for k in range(steps):
        off_x, off_y = dx[k] - drift_x * dt[k], dy[k] - drift_y * dt[k]
        scatter += (off_x * off_x + off_y * off_y) / dt[k]
    row[_BROWNIAN] = math.sqrt(scatter / (2 * steps))

    turns, mean_cos, variance_cos, lagged_cos = _moments(turn_cos)
    _, mean_sin, variance_sin, lagged_sin = _moments(turn_sin)
    if turns >= 2:
        row[_TURN] = math.hypot(mean_cos, mean_sin)
        row[_TURN + 1] = _autocorrelation(lagged_cos + lagged_sin, variance_cos + variance_sin)


@kernel()
def _fill_squared_displacement(time_s: Floats, xy: Floats, row: Floats) -> None:
    """The power law through the mean squared displacement at lags of 1, 2, 4... fixes."""
    log_lag, log_msd = np.empty(64), np.empty(64)
    points, lag = np.int64(0), np.int64(1)
    while 2 * lag < len(time_s):
        pairs = len(time_s) - lag
        later_s, later = time_s[lag:], xy[lag:]
        total_s = total_m2 = 0.0
        for k in range(pairs):
            dx, dy = later[k, 0] - xy[k, 0], later[k, 1] - xy[k, 1]
            total_m2 += dx * dx + dy * dy
            total_s += later_s[k] - time_s[k]
        if total_m2 / pairs > _ZERO_VARIANCE:
            log_lag[points], log_msd[points] = math.log(total_s / pairs), math.log(total_m2 / pairs)
            points += 1
        lag *= 2
    intercept, slope = _fit_line(log_lag[:points], log_msd[:points])
    row[_MSD], row[_MSD + 1] = math.exp(intercept), slope


@kernel()
def _fill_passage(time_s: Floats, xy: Floats, row: Floats) -> None:
    """Statistics of the time that the path takes to cross circles centred on its own fixes."""
    fixes, radii = len(time_s), len(_PASSAGE_RADII_M)
    stride = (fixes - 1) // _PASSAGE_CENTRES + 1
    centres = (fixes - 1) // stride + 1
    passage_s = np.empty((radii, centres))
    for centre in range(centres):
        origin = centre * stride
        for radius in range(radii):
            passage_s[radius, centre] = 0.0
        # Start towards the nearer end: a circle that is not left that way need not be searched for again.
        direction = 1 if 2 * origin > fixes else -1
        crossed = _add_exit_times(time_s, xy, origin, direction, radii, passage_s, centre)
        crossed = _add_exit_times(time_s, xy, origin, -direction, crossed, passage_s, centre)
        for radius in range(crossed, radii):
            passage_s[radius, centre] = np.nan

    fix_interval_s = (time_s[fixes - 1] - time_s[0]) / (fixes - 1)
    log_radius, log_mean, log_passage = np.empty(radii), np.empty(radii), np.empty(centres)
    resolved, peak_variance, peak_radius_m = np.int64(0), _ZERO_VARIANCE, np.nan
    for radius in range(radii):
        passages, mean_s, variance_s2, lagged_s2 = _moments(passage_s[radius])
        if passages < _MIN_PASSAGES or mean_s < fix_interval_s:
            continue
        for centre in range(centres):
            log_passage[centre] = math.log(passage_s[radius, centre])
        log_variance = _moments(log_passage)[2] * passages / (passages - 1)
        if radius == _FIVE_METRES:
            row[_PASSAGE], row[_PASSAGE + 1] = mean_s, log_variance
            row[_PASSAGE + 2] = _autocorrelation(lagged_s2, variance_s2)
        if log_variance > peak_variance:
            peak_variance, peak_radius_m = log_variance, _PASSAGE_RADII_M[radius]
        log_radius[resolved], log_mean[resolved] = math.log(_PASSAGE_RADII_M[radius]), math.log(mean_s)
        resolved += 1
    if resolved >= 2:
        row[_PASSAGE + 3] = peak_radius_m
        row[_PASSAGE + 4] = _fit_line(log_radius[:resolved], log_mean[:resolved])[1]


@kernel()
def _add_exit_times(
    time_s: Floats, xy: Floats, origin: int, direction: int, radii: int, passage_s: Floats, centre: int
) -> int:
    """Add how long the path, followed one way from `origin`, stays in each of the first `radii` circles.

    Returns the number of those circles that it leaves.
    """
    fix = origin + direction
    for radius in range(radii):
        radius_m2 = _PASSAGE_RADII_M[radius] * _PASSAGE_RADII_M[radius]
        while True:
            if fix < 0 or fix >= len(time_s):
                return radius
            out_x, out_y = xy[fix, 0] - xy[origin, 0], xy[fix, 1] - xy[origin, 1]
            if out_x * out_x + out_y * out_y > radius_m2 + _ZERO_M:
                break
            fix += direction
        # The share of the last step that lies inside solves a quadratic.
        inside = fix - direction
        in_x, in_y = xy[inside, 0] - xy[origin, 0], xy[inside, 1] - xy[origin, 1]
        dx, dy = out_x - in_x, out_y - in_y
        step_m2, along = dx * dx + dy * dy, in_x * dx + in_y * dy
        discriminant = along * along + step_m2 * (radius_m2 - in_x * in_x - in_y * in_y)
        share = (math.sqrt(discriminant) - along) / step_m2 if discriminant > 0 else 0.0
        exit_s = time_s[inside] - time_s[origin] + share * (time_s[fix] - time_s[inside])
        passage_s[radius, centre] += direction * exit_s
    return radii


@kernel()
def _fill_summary(series: Floats, out: Floats) -> None:
    """The _SUMMARY statistics and then the autocorrelation, of a series with NaN for missing values."""
    count, mean, variance, lagged = _moments(series)
    out[0] = mean
    if count < 2:
        return
    out[1] = math.sqrt(variance * count / (count - 1))
    ordered = _sorted_known(series)
    for quarter in range(5):
        below, quarters_above = quarter * (count - 1) // 4, quarter * (count - 1) % 4
        out[2 + quarter] = ordered[below]
        if quarters_above:
            out[2 + quarter] += (ordered[below + 1] - ordered[below]) * quarters_above / 4
    out[7] = _autocorrelation(lagged, variance)


@kernel()
def _sorted_known(series: Floats) -> Floats:
    """The values that are not NaN, in order. A Shell sort: numba's own takes seconds to compile."""
    ordered = np.empty(len(series))
    count = 0
    for value in series:
        if not math.isnan(value):
            ordered[count] = value
            count += 1
    gap = count
    while gap > 1:
        gap = gap // 8 + 1
        for k in range(gap, count):
            value, slot = ordered[k], k
            while slot >= gap and ordered[slot - gap] > value:
                ordered[slot] = ordered[slot - gap]
                slot -= gap
            ordered[slot] = value
    return ordered[:count]


@kernel()
def _moments(series: Floats) -> tuple[int, float, float, float]:
    """Count, mean, variance and lag-1 autocovariance (both over the count), skipping NaN."""
    count, total = 0, 0.0
    for value in series:
        if not math.isnan(value):
            count += 1
            total += value
    mean = total / count
    pairs, squares, products, previous = 0, 0.0, 0.0, np.nan
    for value in series:
        deviation = value - mean
        if not math.isnan(deviation):
            squares += deviation * deviation
            if not math.isnan(previous):
                pairs += 1
                products += deviation * previous
        previous = deviation
    return count, mean, squares / count, products / count if pairs >= _MIN_PAIRS else np.nan


@kernel()
def _autocorrelation(autocovariance: float, variance: float) -> float:
    return autocovariance / variance if variance > _ZERO_VARIANCE else np.nan


@kernel()
def _fit_line(x: Floats, y: Floats) -> tuple[float, float]:
    """Least-squares intercept and slope; NaN for fewer than two points."""
    if len(x) < 2:
        return np.nan, np.nan
    _, mean_x, variance_x, _ = _moments(x)
    mean_y = _moments(y)[1]
    products = 0.0
    for k in range(len(x)):
        products += (x[k] - mean_x) * (y[k] - mean_y)
    slope = products / len(x) / variance_x
    return mean_y - slope * mean_x, slope
