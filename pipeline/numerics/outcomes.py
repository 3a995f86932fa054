"""The outcomes of testing an identity. Kernels write them into uint8 arrays."""

FAILS = 0
HOLDS = 1
INDETERMINATE = 2  # floats and residues are inconclusive; internal, and always resolved with fractions
TOO_LARGE = 3  # the test would exceed the memory limit
WITHIN_ERROR_BOUNDS = 4  # the error bounds of the input explain the failure, so the verdict is null
