from fractions import Fraction

import numpy as np
import pytest

from pipeline import Network
from pipeline.generators.networks import generate_networks
from pipeline.generators.parameters import NetworkParameters
from pipeline.numerics.outcomes import HOLDS
from pipeline.numerics.residue_kernels import PRIME
from pipeline.probability import blocks, dense
from pipeline.variables.batch import enumerate_statements


@pytest.mark.parametrize(
    "parameters",
    [
        {"nodes": 10, "resolution": 4, "zeros": 0.2},
        {"nodes": 8, "states": 2, "max_states": 5, "resolution": 6},
        {"nodes": 3, "states": 40},
    ],
)
def test_blocks_agree_with_the_dense_table(parameters):
    batch = generate_networks(NetworkParameters(**parameters), 5, range(3))
    statements = enumerate_statements("elementary", len(batch.sizes))
    assert blocks.should_use_blocks(batch.sizes, statements)
    outcomes, gaps = batch.independent(statements)
    expected = dense.check_joints(batch.sizes, dense.compute_joints(batch.arrays, 3, 1), 3, statements)
    assert np.array_equal(outcomes, expected[0])
    assert 0 < (outcomes == HOLDS).mean() < 1
    assert np.allclose(gaps, expected[1], rtol=0, atol=1e-14)
    single_model_result = generate_networks(NetworkParameters(**parameters), 5, range(2, 3)).independent(statements)
    assert np.array_equal(single_model_result[1][0], gaps[2])


def test_blocks_fall_back_to_fractions():
    low, high = Fraction(1, 10), Fraction(1, 10) + Fraction(PRIME, 10**15)  # the prime divides their difference
    tables = dict.fromkeys("abcdefghij", (0.3, 0.7)) | {"b": ((low, 1 - low), (high, 1 - high))}
    network = Network(dict.fromkeys(tables, 2), {"b": ["a"]}, tables)
    outcomes, _ = network.batch.independent(enumerate_statements("elementary", 10))
    assert np.flatnonzero(outcomes != HOLDS).tolist() == list(range(2**8))  # those on a and b come first
