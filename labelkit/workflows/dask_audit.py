"""`DaskAudit`: an audit whose tables with a row per item stay on the workers."""

from dataclasses import dataclass
from functools import partial

from labelkit.consensus.result import Consensus
from labelkit.core.partitions import Table
from labelkit.distributed.consensus import to_dask_consensus
from labelkit.distributed.partitions import write_partitions
from labelkit.io.output.files import Writer
from labelkit.io.output.saving import TableFormat
from labelkit.workflows.audit.result import Audit
from labelkit.workflows.inputs import is_dask


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DaskAudit(Audit):
    """The result of `audit` on Dask.

    Tables with a row per item are lazy Dask collections, which the workers save as Parquet. `next_to_label` has
    only the first 100,000 items.
    """

    def __post_init__(self) -> None:
        if isinstance(self.consensus, Consensus):
            object.__setattr__(self, "consensus", to_dask_consensus(self.consensus))

    def _get_tables(self) -> dict[str, Table]:
        return {name: table for name, table in super()._get_tables().items() if not is_dask(table)}

    def _get_file_writers(self, table_format: TableFormat) -> dict[str, Writer]:
        lazy = {name: table for name, table in super()._get_tables().items() if is_dask(table)}
        writers = {f"{name}.parquet": partial(write_partitions, table) for name, table in lazy.items()}
        return super()._get_file_writers(table_format) | writers
