"""Instants as features: the time since an origin, and the place in the week, the year and the day."""

from typing import Any, Literal

import numpy as np

from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.ingest.encoders.instants import DAY, NO_TIME, SECOND

_UNITS = {"microseconds": 1, "milliseconds": 1000, "seconds": SECOND, "minutes": 60 * SECOND}
_UNITS |= {"hours": 3600 * SECOND, "days": DAY}
_MOST_UNITS = 2**23  # float32 counts exactly up to twice this, which leaves room for later tables
_PARTS = {
    "weekday": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"],
    "year": ["year_sin", "year_cos"],
    "day": ["day_sin", "day_cos"],
    "missing": ["missing"],
}


def _place_in(days: np.ndarray, period: Literal["M", "Y"]) -> tuple[np.ndarray, np.ndarray]:
    """How many days of each day's month or year have passed, and how many that has."""
    first = days.astype("M8[D]").astype(f"M8[{period}]")
    start, end = np.array([first, first + np.timedelta64(1, period)]).astype("M8[D]").view(np.int64)
    return days - start, end - start


def fit(name: str, instants: np.ndarray) -> dict[str, Any]:
    """The unit is as fine as the column needs and float32 can count. A part that never varies is left out."""
    known = np.sort(instants[instants != NO_TIME])
    elapsed = known - known[0]
    units = [unit for unit, size in _UNITS.items() if elapsed[-1] // size <= _MOST_UNITS] or ["days"]
    unit = [units[0], *(unit for unit in units if not (elapsed % _UNITS[unit]).any())][-1]
    days, clock = np.divmod(known, DAY)
    days = np.unique(days)
    varies = {
        "weekday": np.ptp(days % 7) and np.ptp(_place_in(days, "M")[0]),  # not if it holds only months
        "year": np.ptp(_place_in(days, "Y")[0]),
        "day": np.ptp(clock),
        "missing": len(known) < len(instants),
    }
    return {
        "kind": "time",
        "column": name,
        "origin": int(known[0]),
        "unit": unit,
        "fill": int(elapsed[(len(known) - 1) // 2] // _UNITS[unit]),
        "parts": [part for part in _PARTS if varies[part]],
    }


def encode(instants: np.ndarray, encoder: dict[str, Any], where: str) -> FeatureBlock:
    """An empty cell gets the fill, and zeros for the calendar."""
    gaps = instants == NO_TIME
    instants = np.where(gaps, encoder["origin"], instants)
    days, clock = np.divmod(instants, DAY)
    names = [encoder["unit"], *(name for part in encoder["parts"] for name in _PARTS[part])]
    values = np.zeros((len(instants), len(names)), np.float32)
    for part, turns in (("year", np.divide(*_place_in(days, "Y"))), ("day", clock / DAY)):
        for name, wave in zip(_PARTS[part], (np.sin, np.cos)) if part in encoder["parts"] else ():
            values[:, names.index(name)] = wave(2 * np.pi * turns)
    if "weekday" in encoder["parts"]:
        values[np.arange(len(days)), names.index("mon") + (days + 3) % 7] = 1  # 1970 began on a Thursday
    values[gaps] = np.array(names) == "missing"
    values[:, 0] = np.where(gaps, encoder["fill"], (instants - encoder["origin"]) // _UNITS[encoder["unit"]])
    return FeatureBlock(values, where, [f"{encoder['column']}:{name}" for name in names], encoder=encoder)
