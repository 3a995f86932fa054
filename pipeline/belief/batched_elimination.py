"""Sweeps for many statements at once, in long sequences of ▷ whose models have the same scopes.

Each statement of each model is a *task*: a sweep (see `marginals`) through the ancestors of its variables. Tasks
advance through the components together, as the models of one batch. That needs a shared frame, so a task assigns
each variable to an axis of that frame, and frees the axis after the variable's last use.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from pipeline.belief import criteria
from pipeline.belief.batch import Assignments
from pipeline.belief.batched_elimination_kernels import map_sets_to_axes
from pipeline.belief.components import ComponentList
from pipeline.belief.masses import Masses
from pipeline.belief.operators import compose
from pipeline.belief.space import Space
from pipeline.errors import TooLarge
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit, suspend_batch_limit
from pipeline.variables.batch import StatementBatch

_MAX_POINTS = 2**10  # a wider task is faster alone, with its own component order and frames
_MAX_TASKS = 2048
_MAX_GROUP_WORDS = 2**16  # in the sets of one group; more would not fit in the CPU cache
_MAX_PLAN_CELLS = 2**22  # tasks × variables


class _Plan(NamedTuple):
    """The components and axes that each task uses."""

    uses: Array  # (components, tasks) bool
    last_uses: Array  # (variables, tasks) int32: the component after which a variable is projected out
    slots: Array  # (variables, tasks) int64: a variable's index among the axes of its size

    def select(self, tasks: Array) -> "_Plan":
        return _Plan(*(table[:, tasks] for table in self))


class _TaskGroup(NamedTuple):
    """Tasks that advance together, each with its joint so far."""

    joints: Assignments
    tasks: Array  # (tasks,) int64

    def select(self, mask: Array) -> "_TaskGroup":
        m, counts = self.joints, self.joints.counts[mask]
        rows, starts = _concatenate_ranges(m.starts[:-1][mask], counts), np.append(0, np.cumsum(counts))
        joints = Assignments(m.space, m.scope[mask], m.sets.take(rows, axis=0), starts, m.masses.take(rows))
        return _TaskGroup(joints, self.tasks[mask])

    def split_in_half(self) -> tuple["_TaskGroup", "_TaskGroup"]:
        """Split two or more tasks into the largest ones, with about half of all focal sets, and the others."""
        counts = self.joints.counts
        by_size = np.argsort(-counts)
        last = min(np.cumsum(counts[by_size]).searchsorted(counts.sum() / 2), len(counts) - 2)
        large = np.isin(np.arange(len(counts)), by_size[: last + 1])
        return self.select(large), self.select(~large)


def iter_outcomes(sequences: ComponentList, statements: StatementBatch) -> Iterator[tuple[Array, Array, Array]]:
    """Yield (model indices, statement indices, outcomes) in chunks. The outcomes are (criteria, tasks) uint8.

    Statements whose sweeps are too wide or exceed the memory limit are skipped.
    """
    sizes, total = sequences.sizes, len(sequences) * statements.count
    chunk_size = min(_MAX_TASKS, max(1, _MAX_PLAN_CELLS // len(sizes)))
    for first in range(0, total, chunk_size):
        models, positions = np.divmod(np.arange(first, min(total, first + chunk_size)), statements.count)
        roles = _compute_roles(statements, statements.get_row_index(models, positions), len(sizes))
        plan = _build_plan(sequences, roles >= 0)
        for space, tasks in _group_by_frame(plan, sizes):
            group_plan = plan.select(tasks)
            axes = group_plan.slots + np.searchsorted(space.sizes, sizes)[:, None]
            try:
                marginals, order = _run_sweeps(sequences, models[tasks], group_plan, space, axes)
                mapped = _map_statements(roles[:, tasks[order]], axes[:, order], len(space.sizes))
                outcomes = criteria.compute_outcomes(marginals, mapped)[..., 0]
            except TooLarge:
                if len(sequences) > 1:
                    raise
            else:
                yield models[tasks[order]], positions[tasks[order]], outcomes


def _concatenate_ranges(starts: Array, counts: Array) -> Array:
    """Concatenate `range(start, start + count)` for all `starts` and `counts`."""
    return np.asarray(np.arange(counts.sum()) + (starts + counts - np.cumsum(counts)).repeat(counts))


def _compute_roles(statements: StatementBatch, rows: Array, variables: int) -> Array:
    """Return (variables, tasks) int8: 0, 1 or 2 for a variable in x, y or z of the task's statement, else -1."""
    roles = np.full((variables, len(rows)), -1, np.int8)
    for role in range(3):
        starts, ends = statements.bounds[3 * rows + role], statements.bounds[3 * rows + role + 1]
        roles[
            statements.members[_concatenate_ranges(starts, ends - starts)], np.arange(len(rows)).repeat(ends - starts)
        ] = role
    return roles


def _build_plan(sequences: ComponentList, kept: Array) -> _Plan:
    """Plan the tasks. `kept`, (variables, tasks) bool, has the variables of their statements."""
    count, tasks = len(sequences.components), kept.shape[1]
    new = [[v for v in variables if sequences.first_use[v] == t] for t, variables in enumerate(sequences.variables)]

    # Backwards: a component is used if it introduces a variable that is kept or used later.
    uses, last_uses = np.empty((count, tasks), bool), np.where(kept, count, -1).astype(np.int32)
    for t, variables in reversed(list(enumerate(sequences.variables))):
        uses[t] = (last_uses[new[t]] >= 0).any(axis=0) if t else True
        last_uses[variables] = np.maximum(last_uses[variables], np.where(uses[t], t, -1))

    # Forwards: a new variable takes the first free slot of its size. A full mask gives 64, which is too wide.
    slots = np.full(kept.shape, -1)
    occupied_by_size = {size: np.zeros(tasks, np.uint64) for size in np.unique(sequences.sizes).tolist()}
    for t, variables in enumerate(sequences.variables):
        for v in new[t]:
            occupied = occupied_by_size[sequences.sizes[v]]
            first_free = np.bitwise_count(occupied & ~(occupied + 1))  # the number of trailing ones
            slots[v] = np.where(uses[t], first_free, slots[v])
            occupied |= (occupied + 1) * uses[t]  # sets the lowest zero
        for v in variables:
            released = (last_uses[v] == t).astype(np.uint64) << slots[v].astype(np.uint64)
            occupied_by_size[sequences.sizes[v]] &= ~released
    return _Plan(uses, last_uses, slots)


def _group_by_frame(plan: _Plan, sizes: Array) -> Iterator[tuple[Space, Array]]:
    """Yield each frame that is not too wide, with its axes ordered by size, and the tasks that need it."""
    distinct = np.unique(sizes)
    slot_counts = np.column_stack([plan.slots[sizes == size].max(axis=0) + 1 for size in distinct])
    demands, demand_of_task = np.unique(slot_counts, axis=0, return_inverse=True)
    frames: dict[tuple[int, ...], list[int]] = {}
    for demand, counts in enumerate(demands):
        frame = distinct.repeat(counts).tolist()
        while distinct[0] > 1 and prod(frame) * int(distinct[0]) <= 64:  # spare axes cost nothing within a word
            frame.insert(0, int(distinct[0]))
        if prod(max(size, 2) for size in frame) <= _MAX_POINTS:
            frames.setdefault(tuple(frame), []).append(demand)
    for frame_sizes, frame_demands in frames.items():
        yield Space(tuple(range(len(frame_sizes))), frame_sizes), np.flatnonzero(np.isin(demand_of_task, frame_demands))


def _run_sweeps(sequences: ComponentList, models: Array, plan: _Plan, space: Space, axes: Array) -> _TaskGroup:
    """Return all tasks, in any order, with their marginals. `axes` is (variables, tasks) int64."""
    last_steps = len(sequences.components) - 1 - plan.uses[::-1].argmax(axis=0)

    def apply_component(joints: Assignments | None, tasks: Array, t: int) -> _TaskGroup:
        """Apply component `t`, which all `tasks` use. `joints` is None for the first component."""
        component = sequences.components[t]
        variables = np.array(component.space.variables)[:, None]
        component_axes = axes[variables, tasks]
        mapped = _map_component(component, models[tasks], np.ascontiguousarray(component_axes.T), space)
        dropped = ((plan.last_uses[variables, tasks] == t) << component_axes).sum(axis=0)
        return _TaskGroup((mapped if joints is None else compose(joints, mapped)).marginal(~dropped), tasks)

    stack, finished, finished_bytes = [(0, apply_component(None, np.arange(len(models)), 0))], [], 0
    while stack:
        t, group = stack.pop()  # the group has applied component t
        if (done := last_steps[group.tasks] <= t).any():
            finished.append(group.select(done))
            finished_bytes += finished[-1].joints.sets.nbytes + finished[-1].joints.masses.numbers.nbytes
            check_memory_limit(2 * finished_bytes, "the marginals of many statements")
            if done.all():
                continue
            group = group.select(~done)
        if len(group.tasks) > 1 and group.joints.sets.size > _MAX_GROUP_WORDS:
            stack += [(t, half) for half in group.split_in_half()]
            continue
        uses_next = plan.uses[t + 1, group.tasks]
        # The step of one task takes no more memory than it would with its model alone.
        with suspend_batch_limit() if len(group.tasks) == 1 else nullcontext():
            if uses_next.all():
                group = apply_component(*group, t + 1)
            elif uses_next.any():
                group = _merge_groups([apply_component(*group.select(uses_next), t + 1), group.select(~uses_next)])
        stack.append((t + 1, group))
    return _merge_groups(finished)


def _map_component(component: Assignments, models: Array, axes: Array, space: Space) -> Assignments:
    """Return the component of each of `models` over `space`, with its variables at `axes`, (tasks, variables)."""
    counts = component.counts[models]
    rows, starts = _concatenate_ranges(component.starts[models], counts), np.append(0, np.cumsum(counts))
    check_memory_limit(8 * space.word_count * len(rows), f"{len(rows):,} focal sets of {space.point_count:,} points")
    sets = np.zeros((len(rows), space.word_count), np.uint64)
    map_sets_to_axes(
        component.sets[rows], starts, _list_states(component.space.sizes), axes, _compute_cylinders(space), sets
    )
    return Assignments(space, (1 << axes).sum(axis=1), sets, starts, component.masses.take(rows))


@lru_cache(maxsize=32)
def _list_states(sizes: tuple[int, ...]) -> Array:
    """Return the states at each point of a frame, as (points, variables) int64."""
    return np.ascontiguousarray(np.indices(sizes).reshape(len(sizes), -1).T)


@lru_cache(maxsize=32)
def _compute_cylinders(space: Space) -> Array:
    """Return the points where each axis has each state, as (axes, states, words) uint64."""
    axes, states = np.indices((len(space.sizes), max(space.sizes)))
    return space.compute_cylinders(axes.ravel(), states.ravel()).reshape(*axes.shape, space.word_count)


def _map_statements(roles: Array, axes: Array, width: int) -> StatementBatch:
    """Return each task's statement, with axes in place of variable indices."""
    masks = np.stack([((roles == role) << np.maximum(axes, 0)).sum(axis=0) for role in range(3)], axis=1)
    return replace(StatementBatch.from_masks(masks, width), count=1, shared=False, exhaustive=False)


def _merge_groups(groups: list[_TaskGroup]) -> _TaskGroup:
    batches = [group.joints for group in groups]
    scope, sets = np.concatenate([m.scope for m in batches]), np.concatenate([m.sets for m in batches])
    starts = np.append(0, np.cumsum(np.concatenate([m.counts for m in batches])))
    joints = Assignments(batches[0].space, scope, sets, starts, Masses.concatenate(*(m.masses for m in batches)))
    return _TaskGroup(joints, np.concatenate([group.tasks for group in groups]))
