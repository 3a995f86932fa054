import pyagrum
import pytest

import pipeline
from tests.running import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "data").glob("*.bif")), ids=lambda path: path.name)
def test_bundled_network_loads_in_pyagrum_with_the_same_distribution(path):
    expected = pipeline.read_model(path)
    actual = pipeline.from_pyagrum(pyagrum.loadBN(str(path)))
    names = list(expected.frame)
    assert actual.marginal(names).values == pytest.approx(expected.marginal(names).values, rel=1e-5)
