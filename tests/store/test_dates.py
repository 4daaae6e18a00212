"""Dates and times, beside Python's and pandas' calendars."""

from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.encoders import instants
from tests.store.views import by_id, table_of

EPOCH = datetime(1970, 1, 1)
MOMENTS = [EPOCH + timedelta(seconds=int(k)) for k in np.random.default_rng(0).integers(0, 2e9, 200)]


def read(cells, **options):
    found, _ = instants.read(pa.chunked_array([cells]), str, **options)
    return [None if one == instants.NO_TIME else EPOCH + timedelta(microseconds=int(one)) for one in found]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y-%m", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%Y"),
        *("%d %B %Y", "%B %d, %Y", "%b. %d, %Y", "%d-%b-%y", "%A, %d %b %Y", "%b %Y", "%Y-%b-%d"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S UTC", "%d.%m.%Y %H:%M:%S,250"),
        *("%m/%d/%Y %I:%M %p", "%m/%d/%Y, %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT"),
    ],
)
def test_a_form_is_read_as_python_reads_it(form):
    cells = [moment.strftime(form) for moment in MOMENTS]
    assert instants.are_times(pa.array(cells))
    expected = [datetime.strptime(cell, form.replace("250", "%f")) for cell in cells]
    assert read([*cells, "", "NaT", "0000-00-00"]) == [*expected, None, None, None]


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S%:z", "%d %b %Y %H:%M:%S %z"])
def test_offsets_give_utc(form):
    zones = [timezone(timedelta(minutes=30 * (k % 40 - 20))) for k in range(len(MOMENTS))]
    cells = [one.replace(tzinfo=UTC).astimezone(zone) for one, zone in zip(MOMENTS, zones)]
    assert read([cell.strftime(form) for cell in cells]) == MOMENTS


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["August 1st, 2024", "2nd Sept 2024"], ["2024-08-01", "2024-09-02"]),
        (["1/2/2024", "2024-03-04", "13/2/2024"], ["2024-02-01", "2024-03-04", "2024-02-13"]),
        (["13/2/2024 1:02:03.123456789"], ["2024-02-13 01:02:03.123456"]),
        ([20240131, 19991231], ["2024-01-31", "1999-12-31"]),
        ([1700000000, 86400], ["2023-11-14 22:13:20", "1970-01-02"]),
        ([1700000000123], ["2023-11-14 22:13:20.123"]),
        ([date(1600, 2, 29), date(9999, 12, 31)], ["1600-02-29", "9999-12-31"]),
        ([time(7, 30)], ["1970-01-01 07:30"]),
        (["07:30", "23:59:59"], ["1970-01-01 07:30", "1970-01-01 23:59:59"]),
        (pa.array([10**18 + 1], pa.timestamp("ns", "Asia/Tokyo")), ["2001-09-09 01:46:40"]),
    ],
)
def test_other_forms(cells, expected):
    assert read(cells) == list(map(datetime.fromisoformat, expected))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2020", "03/04/2020"], "dmy or mdy. Pass --date-order"),
        (["31/01/24", "15/02/23"], "dmy or ymd"),
        (["13/01/2020", "01/13/2020"], "is no date in the order"),
        (["2021-02-29"], "is no date"),
        (["1/31/55"], "either century"),
        (["2024-01-31 25:00"], "no date or time"),
        (["2024-01-31 10:00", "2024-01-31 10:00+02:00"], "no offset from UTC"),
        (["2024-01-31", "soon"], "'soon' is no date or time"),
        ([3, 4], "no date or time"),
    ],
)
def test_nothing_is_guessed(cells, message):
    with pytest.raises(DglsampError, match=message):
        read(cells)


def test_the_features(make):
    store = make(**table_of(at=[*map(str, MOMENTS[:199]), ""]))
    found = pd.DataFrame(by_id(store), columns=[name.removeprefix("at:") for name in store.feature_names])
    times, known = pd.Series(MOMENTS[:199]), found[:199]
    hours = (times - times.min()) // pd.Timedelta(hours=1)
    assert found["hours"].tolist() == [*hours, hours.median()]
    assert (
        known.loc[:, "mon":"sun"].idxmax(axis=1).tolist() == times.dt.day_name().str[:3].str.lower().tolist()
    )
    turns = {
        "year": (times.dt.day_of_year - 1) / (365 + times.dt.is_leap_year),
        "day": (times - times.dt.normalize()) / pd.Timedelta(days=1),
    }
    for name, turn in turns.items():
        circle = known[f"{name}_cos"] + 1j * known[f"{name}_sin"]
        np.testing.assert_allclose(circle, np.exp(2j * np.pi * turn), atol=1e-6)
    assert found["missing"].tolist() == [0] * 199 + [1] and found.iloc[-1, 1:].sum() == 1


def test_an_unclear_column_is_left_out_until_it_is_settled(make):
    options = table_of(day=["01/02/2020", "01/03/2020", "02/03/2020"])
    store = make(**options)
    assert store.features is None and store.summary["left_out_columns"] == ["day"]
    assert "Pass --date-order" in str(store.summary["notes"])
    with pytest.raises(DglsampError, match="column 'day', node 0: '01/02/2020' could be"):
        make(**options, feature_columns="day")
    assert by_id(make(**options, date_order="dmy"))[:, 0].tolist() == [0, 29, 30]
    assert by_id(make(**options, date_order="mdy"))[:, 0].tolist() == [0, 1, 32]


def test_tomorrow_s_dates_keep_the_origin_and_the_order(make):
    today, unclear = (
        make(**table_of(day=["31/01/2020", "05/02/2020"])),
        table_of(day=["01/02/2020", "01/03/2020"]),
    )
    assert by_id(make(**unclear, like=today))[:, 0].tolist() == [1, 30]
    assert by_id(make(**table_of(day=["02/01/2020", "02/13/2020"]), like=today))[:, 0].tolist() == [1, 13]
    with pytest.raises(DglsampError, match="--date-order"):
        by_id(make(**unclear), today)
    with pytest.raises(DglsampError, match="--date-order"):
        make(**unclear, like=make(**table_of(day=["2020-01-31", "2020-02-05"])))
