"""The same steps as in memory, run on each partition of a Dask collection."""

from labelkit.core.errors import require_extra

with require_extra("dask"):
    import dask.dataframe  # noqa: F401
