"""Optimised peer implementations that check the 240 elementary statements of six binary nodes.

Each returns (separated, gap) for each statement, in the product's order. Models are built before timing starts.
"""

from itertools import combinations

import numpy as np

NAMES = [f"X{i + 1}" for i in range(6)]
PAIRS = list(combinations(range(6), 2))
STATEMENTS = [
    (NAMES[x], NAMES[y], [name for bit, name in enumerate(rest) if subset >> bit & 1])
    for x, y in PAIRS
    for rest in [[name for v, name in enumerate(NAMES) if v not in (x, y)]]
    for subset in range(16)
]


def _compute_marginals(joint, sum_out):
    """Compute each marginal once, from a marginal with one more variable."""
    marginals = {frozenset(NAMES): joint}
    for size in range(5, -1, -1):
        for scope in map(frozenset, combinations(NAMES, size)):
            extra = next(name for name in NAMES if name not in scope)
            marginals[scope] = sum_out(marginals[scope | {extra}], extra)
    return marginals


MARGINAL_SCOPES = [tuple(map(frozenset, ([x, y, *z], [x, *z], [y, *z], z))) for x, y, z in STATEMENTS]


def check_pyagrum(network):
    joint = network.cpt(NAMES[0])
    for name in NAMES[1:]:
        joint = joint * network.cpt(name)
    p, dag, rows = _compute_marginals(joint, lambda table, name: table.sumOut([name])), network.dag(), []
    ids = {name: network.idFromName(name) for name in NAMES}
    for (x, y, z), (xyz, xz, yz, given) in zip(STATEMENTS, MARGINAL_SCOPES):
        product = p[xz] * p[yz] / p[given] if z else p[xz] * p[yz]
        rows.append((dag.dSeparation(ids[x], ids[y], {ids[name] for name in z}), (p[xyz] - product).abs().sum() / 2))
    return rows


def check_pgmpy(network):
    joint, *others = (cpd.to_factor() for cpd in network.get_cpds())
    for factor in others:
        joint = joint * factor
    p, rows = _compute_marginals(joint, lambda factor, name: factor.marginalize([name], inplace=False)), []
    for (x, y, z), (xyz, xz, yz, given) in zip(STATEMENTS, MARGINAL_SCOPES):
        product = p[xz] * p[yz] / p[given] if z else p[xz] * p[yz]
        rows.append((not network.is_dconnected(x, y, z), np.abs((p[xyz] + product * -1).values).sum() / 2))
    return rows


def to_numpy(networks):
    """Return the concatenated tables and, for each node and model, its table's offset and each variable's stride."""
    entries, starts, strides = ([], np.zeros((6, len(networks)), np.intp), np.zeros((6, 6, len(networks)), np.intp))
    for m, network in enumerate(networks):
        for v, (name, table) in enumerate(network.tables.items()):
            starts[v, m] = len(entries)
            entries += [float(entry) for row in table.rows() for entry in row]
            for position, other in enumerate(reversed([*table.parents, name])):
                strides[v, NAMES.index(other), m] = 2**position
    return np.array(entries), starts, strides


_SUMS = np.ones((1, 1))
for _ in range(4):  # from the cells of all conditioning sets to their statements
    _SUMS = np.kron(_SUMS, [[0, 0, 2**0.25], [2**0.25, 2**0.25, 0]])
_SUMS = _SUMS[[int(f"{subset:04b}"[::-1], 2) for subset in range(16)]]


def check_numpy(entries, starts, strides, block_size):
    """Return verdicts and gaps, (240, models), computed in blocks that fit the CPU cache. There is no Bayes-ball."""
    gaps = np.empty((15, 16, starts.shape[1]))
    table, indices = np.empty((3,) * 6 + (block_size,)), np.empty((64, block_size), np.intp)
    joint, factor = np.empty((2, 64, block_size))
    a, b = np.empty((2, 3, 3, 3, 3, block_size))
    views = [np.moveaxis(table, pair, (0, 1)) for pair in PAIRS]
    sums = [np.moveaxis(table[(slice(None),) * (v + 1) + (slice(2),) * (5 - v)], v, 0) for v in range(6)]
    for first in range(0, starts.shape[1], block_size):
        models = slice(first, first + block_size)
        for v in range(6):
            indices[0] = starts[v, models]
            for bit in range(6):
                np.add(indices[: 2**bit], strides[v, 5 - bit, models], out=indices[2**bit : 2 << bit])
            entries.take(indices, out=factor if v else joint, mode="wrap")
            if v:
                joint *= factor
        table[:2, :2, :2, :2, :2, :2] = joint.reshape((2,) * 6 + (block_size,))
        for view in sums:
            np.add(view[0], view[1], out=view[2])
        for pair, p in enumerate(views):
            np.multiply(p[0, 0], p[1, 1], out=a)
            np.multiply(p[0, 1], p[1, 0], out=b)
            np.subtract(a, b, out=a)
            np.abs(a, out=a)
            np.divide(a, p[2, 2], out=a)
            np.matmul(_SUMS, a.reshape(81, block_size), out=gaps[pair, :, models])
    gaps = gaps.reshape(240, -1)
    return gaps < 1e-14, gaps


def generate_numpy(rng, models):
    """Generate random networks like the product's, in the layout of `to_numpy`."""
    ranks = rng.random((6, models))
    adjacent = np.triu(rng.random((models, 6, 6), np.float32) < 0.5, 1).transpose(1, 2, 0)
    is_parent = (adjacent | adjacent.swapaxes(0, 1)) & (ranks[None] < ranks[:, None])
    strides = is_parent << np.cumsum(is_parent, axis=1)
    strides[range(6), range(6)] = 1
    ends = np.cumsum(2 << is_parent.sum(axis=1).T).reshape(models, 6).T
    entries = np.empty((ends[-1, -1] // 2, 2))
    entries[:, 0] = rng.random(len(entries))
    entries[:, 1] = 1 - entries[:, 0]
    return entries.ravel(), ends - (2 << is_parent.sum(axis=1)), strides


def run_numpy(rng, models, block_size):
    """Imitate a run without Bayes-ball: generate models, check them, and count the small gaps of each."""
    independent, gaps = check_numpy(*generate_numpy(rng, models), block_size)
    return [mask.sum(axis=0, dtype=np.uint8) for mask in (independent, gaps < 1e-2, gaps < 1e-4, gaps < 1e-8)]
