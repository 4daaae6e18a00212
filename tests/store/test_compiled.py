import pytest

from dglsamp.store.compiled import compiled


def test_a_kernel_runs_where_numba_has_nowhere_to_keep_it():
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        double = compiled()(eval("lambda x: 2 * x"))  # without a source file, it has no cache folder
    assert double(4) == 8
