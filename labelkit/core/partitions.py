"""Map and reduce over partitions of data, in memory or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, reduce
from os import cpu_count
from typing import Any, cast

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from labelkit.core.progress import count_steps

type Table = Any
"""A pandas DataFrame or Series; for partitions on a cluster, a lazy Dask one."""

MAX_THREADS = 8
MAX_PARTITION_CELLS = 2**19  # small enough to stay in the processor's cache


class Partitions[Partition](ABC):
    """Partitions in memory or on a cluster. Functions may be pickled, so they must not capture the partitions."""

    @abstractmethod
    def map[Result](self, step: Callable[[Partition], Result]) -> Partitions[Result]:
        """Apply `step` to each partition."""

    @abstractmethod
    def sum[Result](self, statistic: Callable[[Partition], Result]) -> Result:
        """Sum `statistic` over the partitions. It returns a value that supports `+`, or a named tuple of them."""

    @abstractmethod
    def map_and_sum[Result, Statistic](
        self, step: Callable[[Partition], tuple[Result, Statistic]]
    ) -> tuple[Partitions[Result], Statistic]:
        """Apply `step` to each partition; return its first results as partitions, and the sum of its second."""

    @abstractmethod
    def scan[State, Result](
        self,
        start: Callable[[], State],
        update: Callable[[State, Partition], None],
        finish: Callable[[State], Result],
    ) -> Result:
        """Reduce the partitions sequentially, in order, into one mutable state.

        Args:
            start: Creates the state.
            update: Adds one partition to the state, in place.
            finish: Converts the final state to the result.
        """

    @abstractmethod
    def zip[Result](self, other: Partitions[Result]) -> Partitions[tuple[Partition, Result]]:
        """Pair each partition with its counterpart in `other`, which must derive from the same partitions."""

    @abstractmethod
    def concat_tables(self, build_table: Callable[[Partition], Table]) -> Table:
        """Concatenate the result of `build_table` for each partition. On a cluster the result is lazy."""

    @abstractmethod
    def select_top_rows(
        self, build_table: Callable[[Partition], pd.DataFrame], max_rows: int | None = None
    ) -> pd.DataFrame:
        """Select the rows with the largest first column across all partitions.

        Args:
            build_table: Builds the candidate rows of one partition.
            max_rows: The max row count, or None for all rows. A cluster also has its own limit.

        Returns:
            The rows in descending order of their first column.
        """

    def gather[Result](self, extract: Callable[[Partition], Result]) -> list[Result]:
        """Return the result of `extract` for each partition, in this process."""
        return self.sum(lambda partition: [extract(partition)])


@dataclass(frozen=True)
class InMemoryPartitions[Partition](Partitions[Partition]):
    """Partitions that a thread pool processes. Results do not depend on the thread count."""

    partitions: Sequence[Partition]
    use_threads: bool = True

    def map[Result](self, step: Callable[[Partition], Result]) -> InMemoryPartitions[Result]:
        return InMemoryPartitions(list(self.iterate_results(step)))

    def sum[Result](self, statistic: Callable[[Partition], Result]) -> Result:
        return sum_pairwise(self.iterate_results(statistic))

    def map_and_sum[Result, Statistic](
        self, step: Callable[[Partition], tuple[Result, Statistic]]
    ) -> tuple[InMemoryPartitions[Result], Statistic]:
        results: list[Result] = []

        def iterate_statistics() -> Iterator[Statistic]:
            for result, statistic in self.iterate_results(step):
                results.append(result)
                yield statistic

        return InMemoryPartitions(results), sum_pairwise(iterate_statistics())

    def scan[State, Result](
        self,
        start: Callable[[], State],
        update: Callable[[State, Partition], None],
        finish: Callable[[State], Result],
    ) -> Result:
        state = start()
        for partition in self.partitions:
            update(state, partition)
        return finish(state)

    def zip[Result](self, other: Partitions[Result]) -> InMemoryPartitions[tuple[Partition, Result]]:
        assert isinstance(other, InMemoryPartitions)
        return InMemoryPartitions(list(zip(self.partitions, other.partitions, strict=True)))

    def concat_tables(self, build_table: Callable[[Partition], Table]) -> Table:
        return pd.concat(self.iterate_results(build_table))

    def select_top_rows(
        self, build_table: Callable[[Partition], pd.DataFrame], max_rows: int | None = None
    ) -> pd.DataFrame:
        candidates = self.concat_tables(lambda partition: select_top_rows(build_table(partition), max_rows))
        return sort_rows_descending(select_top_rows(candidates, max_rows))

    def iterate_results[Result](self, function: Callable[[Partition], Result]) -> Iterator[Result]:
        """Yield `function(partition)` in partition order, as each result becomes available."""
        if len(self.partitions) == 1:
            yield function(self.partitions[0])
        elif not self.use_threads:
            yield from count_steps(map(function, self.partitions), len(self.partitions))
        else:
            with ThreadPoolExecutor(min(cpu_count() or 1, MAX_THREADS)) as pool:
                yield from count_steps(pool.map(function, self.partitions), len(self.partitions))


def select_top_rows(rows: pd.DataFrame, max_rows: int | None) -> pd.DataFrame:
    """Select the `max_rows` rows with the largest first column, in input order. Ties keep the earliest rows."""
    if max_rows is None or len(rows) <= max_rows:
        return rows
    values = rows.iloc[:, 0].fillna(-np.inf).to_numpy()
    cutoff = np.partition(values, -max(max_rows, 1))[-max(max_rows, 1)]
    is_above, is_tied = values > cutoff, values == cutoff
    return rows[is_above | (is_tied & (is_tied.cumsum() <= max_rows - is_above.sum()))]


def sort_rows_descending(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort `rows` by the first column, descending and stable."""
    return rows.sort_values(rows.columns[0], ascending=False, kind="stable")


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread in the block, so that it does not compete with the partition thread pool."""
    return cast(AbstractContextManager[object], _get_blas_pools().limit(limits=1))


@cache
def _get_blas_pools() -> ThreadpoolController:
    import scipy.special  # noqa: F401  # loads SciPy's BLAS, so that threadpoolctl detects it

    return ThreadpoolController().select(user_api="blas")


def split_range(length: int, max_size: int) -> list[slice]:
    """Split `range(length)` into consecutive slices of at most `max_size`."""
    max_size = max(max_size, 1)
    return [slice(start, min(start + max_size, length)) for start in range(0, length, max_size)]


def partition_rows(row_count: int, column_count: int) -> InMemoryPartitions[slice]:
    """Split `range(row_count)` into slices of at most `MAX_PARTITION_CELLS` cells, or into one empty slice."""
    slices = split_range(row_count, MAX_PARTITION_CELLS // max(column_count, 1))
    return InMemoryPartitions(slices or [slice(0, 0)])


def map_row_partitions(step: Callable[[slice], np.ndarray], row_count: int, column_count: int) -> np.ndarray:
    """Apply `step` to consecutive row slices, to bound the size of its temporary arrays.

    Args:
        step: Computes the result for one slice. It gets one empty slice if there are no rows.
        row_count: The number of rows to cover.
        column_count: The cells per row. A slice has at most `MAX_PARTITION_CELLS // column_count` rows.

    Returns:
        The results, concatenated along the first axis.
    """
    return np.concatenate(partition_rows(row_count, column_count).map(step).partitions)


def gather_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `matrix[rows]` for the indices `rows`, copied by several threads."""
    result = np.empty((len(rows), matrix.shape[1]), matrix.dtype)
    partition_rows(*result.shape).map(lambda block: np.copyto(result[block], matrix[rows[block]]))
    return result


def sum_pairwise[Result](values: Iterable[Result]) -> Result:
    """Sum `values` as a balanced binary tree, so that a sparse sum is not copied once per term."""
    sums: list[Result] = []
    for count, value in enumerate(values, 1):
        sums.append(value)
        while count % 2 == 0:
            sums[-2:], count = [_add_statistics(*sums[-2:])], count // 2
    return reduce(_add_statistics, sums)


def _add_statistics(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return type(left)(*map(_add_statistics, left, right, strict=True))
    return left + right
