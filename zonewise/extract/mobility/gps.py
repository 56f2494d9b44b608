"""GPS fixes with an occupied flag, turned into the fixes at which trips start and end."""

from collections.abc import Mapping

import numba
import numpy as np

from zonewise.extract.mobility.records import NO_TIME

#: Faster than any taxi, with room for the error of a fix.
TOP_SPEED_M_S = 200 / 3.6
_FIX_ERROR_M = 300
#: How many wild fixes in a row are passed over before the taxi is believed to have moved.
_WILD_FIXES = 5
#: A flag that holds for less than this flickered, however many fixes show it.
_SHORTEST_STATE_S = 15
#: After a silence this long, nobody knows where the flag changed.
_LONGEST_SILENCE_S = 600
_METRES_PER_DEGREE = 111_195

_REASONS = (
    ("fixes", "no vehicle, time or flag"),
    ("fixes", "no position, or at (0, 0)"),
    ("fixes", "repeated"),
    ("fixes", "a jump faster than 200 km/h"),
    ("flags", "flickered, and were corrected"),
    ("trips", "start or end not recorded"),
)
_INCOMPLETE, _UNPLACED, _REPEATED, _JUMP, _FLICKER, _UNSEEN = range(len(_REASONS))


def trip_ends(
    fixes: Mapping[str, np.ndarray], flicker_s: float
) -> tuple[np.ndarray, np.ndarray, dict[tuple[str, str], int]]:
    """The rows of each trip's first occupied fix and of the vacant one after, and what was lost."""
    counts = np.zeros(len(_REASONS), np.int64)
    vehicle, time, lon, lat, flag = (
        fixes[n] for n in ("vehicle", "time", "lon", "lat", "occupied")
    )
    starts, ends = _find_trips(vehicle, time, lon, lat, flag, float(flicker_s), counts)
    return starts, ends, dict(zip(_REASONS, counts.tolist(), strict=True))


@numba.njit(cache=True, nogil=True)
def metres_apart(lon: float, lat: float, other_lon: float, other_lat: float) -> float:
    """The distance between near places. It takes arrays too."""
    east = ((other_lon - lon + 180) % 360 - 180) * np.cos(np.radians(lat))
    return _METRES_PER_DEGREE * np.sqrt(east**2 + (other_lat - lat) ** 2)


@numba.njit(cache=True, nogil=True)
def _find_trips(
    vehicle: np.ndarray,
    time: np.ndarray,
    lon: np.ndarray,
    lat: np.ndarray,
    flag: np.ndarray,
    flicker_s: float,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    order, offsets = _by_vehicle(vehicle, time, lon, flag, counts)
    starts, ends = np.empty(len(order) // 2, np.int64), np.empty(len(order) // 2, np.int64)
    found = 0
    for number in range(len(offsets) - 1):
        rows = order[offsets[number] : offsets[number + 1]]
        times = time[rows]
        if (times[1:] < times[:-1]).any():
            rows = rows[np.argsort(times)]
        kept, follows = _track(time[rows], lon[rows], lat[rows], flag[rows], counts)
        rows = rows[kept]
        occupied = flag[rows]
        _steady(time[rows], occupied, flicker_s, counts)
        start = -1
        for at in range(len(rows)):
            if at and occupied[at] == occupied[at - 1]:
                continue
            if occupied[at]:
                start = rows[at] if follows[at] else -1
            elif at and follows[at] and start >= 0:
                starts[found], ends[found] = start, rows[at]
                found += 1
            elif at:
                counts[_UNSEEN] += 1
        if len(rows):
            counts[_UNSEEN] += occupied[-1]
    return starts[:found].copy(), ends[:found].copy()


@numba.njit(cache=True, nogil=True)
def _by_vehicle(
    vehicle: np.ndarray, time: np.ndarray, lon: np.ndarray, flag: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The usable rows, grouped by a counting sort, and where each vehicle's begin."""
    complete = (vehicle >= 0) & (time != NO_TIME) & (flag >= 0)
    usable = complete & ~np.isnan(lon)
    counts[_INCOMPLETE] = len(vehicle) - complete.sum()
    counts[_UNPLACED] = complete.sum() - usable.sum()
    sizes = np.zeros(vehicle.max() + 2, np.int64)
    for row in range(len(vehicle)):
        sizes[vehicle[row] + 1] += usable[row]
    offsets = np.cumsum(sizes)
    free, order = offsets.copy(), np.empty(offsets[-1], np.int64)
    for row in range(len(vehicle)):
        if usable[row]:
            order[free[vehicle[row]]] = row
            free[vehicle[row]] += 1
    return order, offsets


@numba.njit(cache=True, nogil=True)
def _track(
    time: np.ndarray, lon: np.ndarray, lat: np.ndarray, flag: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One vehicle's fixes less repeats and jumps, and whether each follows on from the last."""
    single, count = np.empty(len(time), np.int64), 0
    for at in range(len(time)):
        last = single[count - 1] if count else at
        if count and time[at] == time[last]:
            counts[_REPEATED] += 1
            # Which of two fixes of one second is kept must not depend on the order of the rows.
            if (flag[at], lon[at], lat[at]) < (flag[last], lon[last], lat[last]):
                single[count - 1] = at
        else:
            single[count] = at
            count += 1

    def reaches(first: int, second: int) -> bool:
        metres = metres_apart(lon[first], lat[first], lon[second], lat[second])
        return metres <= _FIX_ERROR_M + TOP_SPEED_M_S * (time[second] - time[first])

    kept, follows = np.empty(count, np.int64), np.zeros(count, np.bool_)
    size, at, joined = 0, 0, False
    while at < count:
        kept[size], follows[size] = single[at], joined
        size += 1
        step, joined = 1, False
        for ahead in range(1, min(_WILD_FIXES + 2, count - at)):
            if reaches(single[at], single[at + ahead]):
                step = ahead
                joined = time[single[at + ahead]] - time[single[at]] <= _LONGEST_SILENCE_S
                break
            # A track's first fix has nothing to vouch for it, so it may be the wild one.
            if not follows[size - 1] and at + 2 < count and reaches(single[at + 1], single[at + 2]):
                size -= 1
                counts[_JUMP] += 1
                break
        counts[_JUMP] += step - 1
        at += step
    return kept[:size], follows[:size]


@numba.njit(cache=True, nogil=True)
def _steady(time: np.ndarray, flag: np.ndarray, flicker_s: float, counts: np.ndarray) -> None:
    """Turn back, in place, each state of the flag that is too brief to be true."""
    at = 1
    while at < len(flag):
        after = at + 1
        if flag[at] != flag[at - 1]:
            while after < len(flag) and flag[after] == flag[at]:
                after += 1
            if after < len(flag) and flicker_s > 0:
                lone = after == at + 1 and time[after] - time[at - 1] <= flicker_s
                if lone or time[after] - time[at] < _SHORTEST_STATE_S:
                    flag[at:after] = flag[at - 1]
                    counts[_FLICKER] += 1
        at = after
