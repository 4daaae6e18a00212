"""Empty cells among numbers, beside scikit-learn's imputer."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.impute import SimpleImputer

from dglsamp.store.errors import DglsampError
from tests.store.views import by_id, features_of, table_of


def test_gaps_get_the_median_and_a_flag(make):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3001, 3)).astype(np.float32)
    for column in (0, 2):  # an odd number of cells is left, so the median is one of them
        values[rng.choice(3001, 500, replace=False), column] = np.nan
    store = make(**table_of(**dict(zip("abc", values.T))))
    assert store.feature_names == ["a", "b", "c", "a:missing", "c:missing"]
    expected = SimpleImputer(strategy="median", add_indicator=True).fit_transform(values)
    np.testing.assert_array_equal(by_id(store), expected)
    assert "1,000 empty or NaN" in str(store.summary["notes"])


@pytest.mark.parametrize("cell", ["", "NA", "nan", "null", "?", "#N/A"])
def test_a_gap_however_it_is_written(make, cell):
    store = make(edges="0,1\n", nodes=f"id,x\n0,0.5\n1,{cell}\n2,1.5\n3,9\n")
    assert features_of(store) == {0: [0.5, 0], 1: [1.5, 1], 2: [1.5, 0], 3: [9, 0]}


def test_an_absent_vector_has_one_flag(make):
    store = make(**table_of(v=[[1.0, 5.0], None, [2.0, 6.0], [3.0, 7.0]]))
    assert store.feature_names == ["v[0]", "v[1]", "v:missing"]
    assert by_id(store).tolist() == [[1, 5, 0], [2, 6, 1], [2, 6, 0], [3, 7, 0]]


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_gaps_in_a_matrix(make, form):
    store = make(edges="0,1\n1,2\n2,3\n", features=form(np.array([[1, 0], [np.nan, 0], [3, 4], [5, 0]])))
    assert by_id(store).tolist() == [[1, 0, 0], [3, 0, 1], [3, 4, 0], [5, 0, 0]]


def test_tomorrow_s_gaps_get_today_s_values(make):
    today = make(**table_of(a=[1.5, None, 2.5, 9.5], b=[1.5, 2.5, 3.5, 4.5]))
    tomorrow = table_of(b=[None, 70.5, 80.5], a=[50.5, 60.5, None])
    expected = [[50.5, 2.5, 0], [60.5, 70.5, 0], [2.5, 80.5, 1]]
    assert by_id(make(**tomorrow, like=today)).tolist() == expected
    assert by_id(make(**tomorrow), today).tolist() == expected
    with pytest.raises(DglsampError, match="--like"):
        by_id(make(**tomorrow, fill_missing=0), today)


def test_a_schema_sets_the_fill_and_the_flag(make, tmp_path):
    (tmp_path / "n.csv").write_text("id,a,b\n0,1.5,1.5\n1,,2.5\n")
    columns = "{a: {kind: number, fill: -1, flag: false}, b: {kind: number, flag: true}}"
    (tmp_path / "s.yaml").write_text(f"nodes: {{n: {{file: n.csv, columns: {columns}}}}}")
    store = make(tmp_path / "s.yaml", edges="0,1\n")
    assert store.feature_names == ["a", "b", "b:missing"]
    assert by_id(store).tolist() == [[1.5, 1.5, 0], [-1, 2.5, 0]]


def test_us_county(make, data):
    folder = data / "us-county"
    store = make(edges=folder / "borders.csv", nodes=folder / "counties.csv", label="election", parts=1)
    frame = pd.read_csv(folder / "counties.csv", index_col="id").sort_index().drop(columns="election")
    expected = np.hstack([frame.fillna(frame.quantile(interpolation="lower")), frame.isna()])
    np.testing.assert_array_equal(by_id(store), expected.astype(np.float32))
