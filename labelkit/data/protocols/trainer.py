"""What a kind implements for `train` and `predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

if TYPE_CHECKING:
    import pandas as pd


class Model(Protocol):
    """An estimator that `train` and `predict` can use. `CrowdTeacher` documents the methods.

    Attributes:
        kind_: The kind of the labels. `save` stores it, and `predict` selects the trainer by it.
        notes_: Messages about the training features.
    """

    kind_: str
    notes_: list[str]

    def fit(self, X: pd.DataFrame, y: Any) -> Self: ...

    def save(self, path: Path) -> None: ...

    @classmethod
    def load(cls, path: Path, encoder: str | None) -> Self: ...

    def feature_kinds(self) -> dict[str, str]: ...

    def unreadable_columns(self, table: pd.DataFrame) -> list[str]: ...


class Trainer[M: Model = Any](Protocol):
    """The steps of `train` and `predict` that depend on the kind.

    Attributes:
        model_type: The estimator, which is constructed with the options of `train`.
    """

    model_type: type[M]

    def read_labels(self, path: str | Path, **options: Any) -> pd.DataFrame:
        """Read the training labels.

        Args:
            path: The table of labels.
            options: The user's `item`, `column`, `kind`, `missing` and `encoding`; each may be None.

        Returns:
            By item, for every row of the file: `label`, which may be missing, and optionally `certainty`.
            The columns in `attrs["label_columns"]`, if set, are left out of the features.
        """
        ...

    def build_targets(self, table: pd.DataFrame, path: Path) -> tuple[Any, list[str]]:
        """Return the `y` of `Model.fit` for the labeled rows of `table`, which was read from `path`, and notes."""
        ...

    def predict_table(self, model: M, features: pd.DataFrame) -> pd.DataFrame:
        """Return the table that `predict` writes: the index of `features`, with `label` as the first column."""
        ...
