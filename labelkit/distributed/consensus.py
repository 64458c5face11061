"""The result of `aggregate` on Dask. Per-item results stay on the workers."""

from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from labelkit.consensus.posterior import Posterior
from labelkit.consensus.result import Consensus, compute_certainty
from labelkit.core.partitions import Table
from labelkit.distributed.partitions import write_partitions
from labelkit.io.output.files import write_directory


@dataclass(frozen=True, eq=False, repr=False)
class DaskConsensus(Consensus):
    """The result of `aggregate` on Dask. Per-annotator results are pandas objects.

    Per-item results are lazy Dask collections indexed by item, in no particular order. They need the cluster
    on which the result was made.
    """

    @cached_property
    def table(self) -> Table:
        """The columns label and certainty, computed in one pass."""
        return self._posteriors.concat_tables(
            partial(_build_label_table, self.classes, self._estimate.measured)
        )

    def to_parquet(self, folder: str | Path) -> None:
        """Write items.parquet and probabilities.parquet, each a directory of partitions, to `folder` atomically."""
        tables = {"items.parquet": self.table, "probabilities.parquet": self.probabilities}
        summary = {"command": "aggregate", "method": self.method, "items": self.n_items, "notes": self.notes}
        write_directory(
            Path(folder), {name: partial(write_partitions, table) for name, table in tables.items()}, summary
        )


def to_dask_consensus(consensus: Consensus) -> DaskConsensus:
    """Return `consensus` as a `DaskConsensus`, with its cached properties."""
    result = DaskConsensus(*(getattr(consensus, field.name) for field in fields(Consensus)))
    vars(result).update(vars(consensus))
    return result


def _build_label_table(classes: pd.Index, is_measured: bool, posterior: Posterior) -> pd.DataFrame:
    columns = {
        "label": classes.take(posterior.labels),
        "certainty": compute_certainty(is_measured, posterior),
    }
    return pd.DataFrame(columns, posterior.partition.items)
