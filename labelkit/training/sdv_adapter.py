"""The adapter for SDV, which no other module imports."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import joblib
import numpy as np
import pandas as pd
import torch

from labelkit.core.errors import require_extra

SDV_MODELS = {
    "sdv-copula": "GaussianCopulaSynthesizer",
    "ctgan": "CTGANSynthesizer",
    "tvae": "TVAESynthesizer",
}
MAX_FIT_ROWS = 20_000


@dataclass(frozen=True)
class SdvSynthesizer:
    """One of SDV's single-table models. It needs the [sdv] extra.

    Args:
        model: "sdv-copula", "ctgan" or "tvae".
        epochs: Training epochs of CTGAN and TVAE.
    """

    model: str
    epochs: int = 300

    def sample(self, table: pd.DataFrame, n_rows: int, seed: int) -> pd.DataFrame:
        with require_extra("sdv"):
            from sdv import single_table
            from sdv.metadata import Metadata

        table = table.sample(min(len(table), MAX_FIT_ROWS), random_state=seed)
        # SDV would infer types from column names, and its networks reject the dtype `category`.
        is_discrete = [isinstance(dtype, pd.CategoricalDtype) for dtype in table.dtypes]
        encoded, column_types = {}, {}
        for index, (_, column) in enumerate(table.items()):
            name = f"x{index}"
            encoded[name] = (
                column.cat.codes.to_numpy(np.int64) if is_discrete[index] else column.to_numpy(np.float64)
            )
            column_types[name] = {"sdtype": "categorical" if is_discrete[index] else "numerical"}
        metadata = Metadata.load_from_dict({"tables": {"table": {"columns": column_types}}})
        options = {} if self.model == "sdv-copula" else {"epochs": self.epochs, "enable_gpu": False}
        with _isolate_global_state(seed):
            model = getattr(single_table, SDV_MODELS[self.model])(metadata, enforce_rounding=False, **options)
            model.fit({"table": pd.DataFrame(encoded)})
            model._set_random_state(seed)  # SDV has no public seed, and otherwise repeats one sample
            samples = model.sample(n_rows)["table"][list(encoded)].set_axis(table.columns, axis=1)
        for name in table.columns[is_discrete]:
            samples[name] = pd.Categorical.from_codes(samples[name], dtype=table[name].dtype)
        return samples


@contextmanager
def _isolate_global_state(seed: int) -> Iterator[None]:
    """Seed and then restore the global generators that SDV uses; disable its warnings and worker processes."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        with (
            torch.random.fork_rng(devices=[]),
            joblib.parallel_config("sequential"),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
