import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.utils.distinct import find_distinct_rows


@given(st.integers(0, 40), st.integers(0, 10), st.sampled_from([np.uint8, np.int64]), st.booleans(), st.integers(0, 99))
def test_groups_match_equal_rows(row_count, column_count, dtype, sort, seed):
    rng = np.random.default_rng(seed)
    rows = np.asfortranarray(rng.choice([0, 1, 200], (8, column_count)).astype(dtype)[rng.integers(8, size=row_count)])
    tuples = list(map(tuple, rows.tolist()))
    expected = sorted(set(tuples)) if sort else list(dict.fromkeys(tuples))
    first_rows, group_of_row = find_distinct_rows(rows, sort)
    assert first_rows.tolist() == [tuples.index(row) for row in expected]
    assert group_of_row.tolist() == [expected.index(row) for row in tuples]
