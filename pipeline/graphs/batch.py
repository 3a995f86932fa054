"""A batch of DAGs on the same nodes, and separation in each of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain

import numpy as np

from pipeline.graphs.ball_kernels import check_separation_bitwise, check_separation_each
from pipeline.graphs.path_kernels import check_separation_by_definition
from pipeline.numerics.jit import Array
from pipeline.numerics.simd_kernels import LANES, allocate_aligned_table
from pipeline.variables.batch import StatementBatch


@dataclass(frozen=True, eq=False)
class Dags:
    """A batch of DAGs in compressed sparse form.

    Node v of model m has the parents `parents[starts[m·nodes + v] : starts[m·nodes + v + 1]]`.

    Only the first `visible` nodes are variables. The others are always observed, so each of them links
    its parents like an undirected clique.
    """

    nodes: int
    visible: int
    starts: Array  # (models · nodes + 1,) int64
    parents: Array  # (edges,) int32

    @classmethod
    def from_parents(cls, parents: Sequence[Sequence[int]], visible: int | None = None) -> "Dags":
        """Build a batch of one graph from the parents of each node."""
        starts = np.fromiter(accumulate(map(len, parents), initial=0), np.int64)
        flat = np.fromiter(chain.from_iterable(parents), np.int32)
        return cls(len(parents), len(parents) if visible is None else visible, starts, flat)

    def __len__(self) -> int:
        return (len(self.starts) - 1) // self.nodes

    def count_edges(self) -> Array:
        """Return the number of edges of each graph, with shape (models,)."""
        return np.diff(self.starts[:: self.nodes])

    def separated(self, statements: StatementBatch) -> Array:
        """Check separation by Bayes-ball. Return a boolean array of shape (models, statements)."""
        if statements.exhaustive and statements.count > 0 and self.nodes <= 64:
            roles = _pack_roles(statements, self.nodes, self.visible)
            words = allocate_aligned_table(len(self) * len(roles) // (3 * self.nodes), LANES)
            check_separation_bitwise(
                self.starts, self.parents, self.nodes, roles, allocate_aligned_table(2 * self.nodes, LANES), words
            )
            packed = words.view(np.uint8).reshape(len(self), -1)
            return np.unpackbits(packed, axis=1, count=statements.count, bitorder="little").view(bool)
        out = np.empty((len(self), statements.count), bool)
        members, bounds = statements.members, statements.bounds
        check_separation_each(self.starts, self.parents, self.visible, members, bounds, statements.shared, out)
        return out

    def check_by_definition(self, statements: StatementBatch) -> tuple[Array, Array]:
        """Check separation by enumerating paths, and in the moral graph. Return two (models, statements) outcomes.

        The first outcome is TOO_LARGE if there are too many paths.
        """
        paths, moral = np.empty((2, len(self), statements.count), np.uint8)
        check_separation_by_definition(
            self.starts, self.parents, statements.members, statements.bounds, statements.shared, paths, moral
        )
        return paths, moral


@lru_cache(maxsize=4)
def _pack_roles(statements: StatementBatch, nodes: int, visible: int) -> Array:
    """Build `roles` for `check_separation_bitwise`: a row of statement bits for each group, node and role."""
    groups = -(-statements.count // (64 * LANES))
    bits = np.zeros((nodes, 3, groups * 64 * LANES), bool)
    for node in range(visible):
        bits[node, :, : statements.count] = statements.masks[0].T >> node & 1
    bits[visible:, 2] = True
    words = np.packbits(bits, axis=2, bitorder="little").view(np.uint64).reshape(3 * nodes, groups, LANES)
    roles = allocate_aligned_table(groups * 3 * nodes, LANES)
    roles.view(np.uint64)[:] = words.swapaxes(0, 1).reshape(-1, LANES)
    return roles
