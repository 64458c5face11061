"""`Partitions` on Dask. Each task holds a group of partitions, each small enough for the CPU cache."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from dask.sizeof import sizeof

from labelkit.core.errors import InputError
from labelkit.core.partitions import (
    InMemoryPartitions,
    Partitions,
    Table,
    select_top_rows,
    sort_rows_descending,
    split_range,
    sum_pairwise,
)
from labelkit.io.output.writers import write_table

REDUCTION_FAN_IN = 8
MAX_CLIENT_ROWS = 100_000  # of a ranked table


@dataclass(frozen=True, eq=False)
class PartitionGroup[Part]:
    partitions: list[Part]

    def __sizeof__(self) -> int:
        """Return the size in bytes, by which Dask decides when to spill to disk."""
        return _count_bytes(self.partitions, set())


def create_task(function: Callable[..., Any], *arguments: Any, result_count: int | None = None) -> Any:
    """Create a delayed call.

    Args:
        function: Runs on a worker.
        *arguments: Its arguments. Delayed ones are computed first.
        result_count: The number of delayed results into which the task unpacks, if `function` returns a tuple.
    """
    return dask.delayed(function, nout=result_count)(*arguments)


def broadcast_value(value: Any) -> Any:
    """Wrap `value`, an argument of many tasks, so that Dask sends it to each worker once and does not traverse it."""
    return create_task(_get_single_partition, dask.delayed(PartitionGroup([value]), traverse=False))


def compute_tasks(*tasks: Any) -> tuple[Any, ...]:
    """Compute `tasks` in one graph, so that they share intermediate results. Return their values in order."""
    return tuple(dask.compute(*tasks))


@dataclass(frozen=True, eq=False)
class DaskPartitions[Part](Partitions[Part]):
    """Each of `group_tasks` yields a `PartitionGroup`. Dask recomputes those of a worker that dies."""

    group_tasks: Sequence[Any]

    @classmethod
    def from_persisted_tasks(cls, group_tasks: Sequence[Any]) -> DaskPartitions[Any]:
        """Start `group_tasks`, each of which yields a `PartitionGroup`, and keep the results on the workers."""
        return DaskPartitions(dask.persist(*group_tasks))

    @classmethod
    def from_values(cls, values: Sequence[Part]) -> DaskPartitions[Part]:
        """Make each of some small `values` a group of its own."""
        return cls([dask.delayed(PartitionGroup([value]), traverse=False) for value in values])

    def map[Result](self, step: Callable[[Part], Result]) -> DaskPartitions[Result]:
        function = broadcast_value(step)
        return self.from_persisted_tasks(
            [create_task(_map_group, function, group) for group in self.group_tasks]
        )

    def sum[Result](self, statistic: Callable[[Part], Result]) -> Result:
        function = broadcast_value(statistic)
        return _reduce_tree([create_task(_sum_group, function, group) for group in self.group_tasks])  # type: ignore[no-any-return]

    def map_and_sum[Result, Statistic](
        self, step: Callable[[Part], tuple[Result, Statistic]]
    ) -> tuple[DaskPartitions[Result], Statistic]:
        function = broadcast_value(step)
        pairs = [
            create_task(_map_and_sum_group, function, group, result_count=2) for group in self.group_tasks
        ]
        persisted = dask.persist(*(result for pair in pairs for result in pair))
        return DaskPartitions(persisted[::2]), _reduce_tree(persisted[1::2])

    def scan[State, Result](
        self,
        start: Callable[[], State],
        update: Callable[[State, Part], None],
        finish: Callable[[State], Result],
    ) -> Result:
        state, function = broadcast_value(start()), broadcast_value(update)
        for group in self.group_tasks:
            state = create_task(_scan_group, function, state, group)
        return finish(deepcopy(compute_tasks(state)[0]))

    def zip[Result](self, other: Partitions[Result]) -> DaskPartitions[tuple[Part, Result]]:
        assert isinstance(other, DaskPartitions)
        return DaskPartitions(
            [
                create_task(_zip_groups, *pair)
                for pair in zip(self.group_tasks, other.group_tasks, strict=True)
            ]
        )

    def flat_map[Result](self, step: Callable[[Part], list[Result]]) -> DaskPartitions[Result]:
        """Replace each partition by the list that `step` returns, within the same group."""
        function = broadcast_value(step)
        return self.from_persisted_tasks(
            [create_task(_flat_map_group, function, group) for group in self.group_tasks]
        )

    def map_groups[Result](
        self, step: Callable[..., Result], *others: Partitions[Any]
    ) -> DaskPartitions[Result]:
        """Apply `step` to each group's list of partitions and to those of `others`. The result is not persisted."""
        function, columns = (
            broadcast_value(step),
            [other.group_tasks for other in others if isinstance(other, DaskPartitions)],
        )
        return DaskPartitions(
            [
                create_task(_apply_to_groups, function, *row)
                for row in zip(self.group_tasks, *columns, strict=True)
            ]
        )

    def concat_tables(self, build_table: Callable[[Part], Table]) -> Table:
        function = broadcast_value(build_table)
        tables = [create_task(_concat_group_tables, function, group) for group in self.group_tasks]
        (meta,) = compute_tasks(create_task(_build_empty_frame, tables[0]))
        with dask.config.set({"dataframe.convert-string": False}):  # or object ids would become strings
            return dd.from_delayed(tables, meta, verify_meta=False)

    def select_top_rows(
        self, build_table: Callable[[Part], pd.DataFrame], max_rows: int | None = None
    ) -> pd.DataFrame:
        row_limit = min(max_rows or MAX_CLIENT_ROWS, MAX_CLIENT_ROWS)
        return sort_rows_descending(
            self.sum(
                lambda partition: _TopRows(select_top_rows(build_table(partition), row_limit), row_limit)
            ).rows
        )


@dataclass(frozen=True, eq=False)
class _TopRows:
    rows: pd.DataFrame
    max_rows: int

    def __add__(self, other: _TopRows) -> _TopRows:
        return _TopRows(select_top_rows(pd.concat([self.rows, other.rows]), self.max_rows), self.max_rows)


def write_partitions(table: Table, directory: Path) -> None:
    """Create `directory`, and have the workers write a Parquet file for each partition of the lazy `table`."""
    directory.mkdir()
    tables = enumerate(table.to_delayed())
    compute_tasks(
        *(
            create_task(_write_partition, rows, directory.resolve() / f"part-{index:06}.parquet")
            for index, rows in tables
        )
    )


def _concat_group_tables[Part](build_table: Callable[[Part], Table], group: PartitionGroup[Part]) -> Table:
    return InMemoryPartitions(group.partitions, use_threads=False).concat_tables(build_table)


def _get_single_partition[Part](group: PartitionGroup[Part]) -> Part:
    return group.partitions[0]


def _map_group[Result, Part](
    step: Callable[[Part], Result], group: PartitionGroup[Part]
) -> PartitionGroup[Result]:
    return PartitionGroup([step(partition) for partition in group.partitions])


def _flat_map_group[Part, Result](
    step: Callable[[Part], list[Result]], group: PartitionGroup[Part]
) -> PartitionGroup[Result]:
    return PartitionGroup([result for partition in group.partitions for result in step(partition)])


def _sum_group[Result, Part](
    statistic: Callable[[Part], Result], group: PartitionGroup[Part]
) -> PartitionGroup[Result]:
    return PartitionGroup([sum_pairwise(map(statistic, group.partitions))] if group.partitions else [])


def _map_and_sum_group[Part, Result, Statistic](
    step: Callable[[Part], tuple[Result, Statistic]], group: PartitionGroup[Part]
) -> tuple[PartitionGroup[Result], PartitionGroup[Statistic]]:
    results, statistic = InMemoryPartitions(group.partitions, use_threads=False).map_and_sum(step)
    return PartitionGroup(list(results.partitions)), PartitionGroup([statistic])


def _scan_group[State, Part](
    update: Callable[[State, Part], None], state: State, group: PartitionGroup[Part]
) -> State:
    state = deepcopy(state)  # a task may be repeated, so it must not mutate its input
    for partition in group.partitions:
        update(state, partition)
    return state


def _zip_groups[Part, Result](
    first: PartitionGroup[Part], second: PartitionGroup[Result]
) -> PartitionGroup[tuple[Part, Result]]:
    return PartitionGroup(list(zip(first.partitions, second.partitions, strict=True)))


def _apply_to_groups[Result](
    step: Callable[..., Result], *groups: PartitionGroup[Any]
) -> PartitionGroup[Result]:
    return PartitionGroup([step(*(group.partitions for group in groups))])


def _reduce_tree(sums: Sequence[Any]) -> Any:
    """Sum the groups on the workers, so that the client receives one statistic for any number of partitions."""
    while len(sums) > 1:
        sums = [
            create_task(_add_groups, *sums[indices]) for indices in split_range(len(sums), REDUCTION_FAN_IN)
        ]
    return _get_single_partition(compute_tasks(sums[0])[0])


def _add_groups[Result](*groups: PartitionGroup[Result]) -> PartitionGroup[Result]:
    return _sum_group(
        lambda value: value, PartitionGroup([value for group in groups for value in group.partitions])
    )


def _build_empty_frame(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[:0].copy()


def _write_partition(table: pd.DataFrame, file: Path) -> None:
    if not file.parent.is_dir():
        raise InputError(
            "A worker cannot see the output directory. Choose one on a disk that the cluster shares."
        )
    write_table(table, file)


def _count_bytes(value: Any, visited_ids: set[int]) -> int:
    if id(value) in visited_ids:
        return 0
    visited_ids.add(id(value))
    if is_dataclass(value):
        return sum(_count_bytes(getattr(value, field.name), visited_ids) for field in fields(value))
    return (
        sum(_count_bytes(inner, visited_ids) for inner in value)
        if isinstance(value, list | tuple)
        else sizeof(value)
    )
