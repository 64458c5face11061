"""Distribution shift between two samples."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import hypergeom, mannwhitneyu
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning

from labelkit.core.arrays import BoolArray, FloatArray, count_code_pairs
from labelkit.core.errors import InputError, format_count
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.alignment import Features, take_rows, to_features
from labelkit.diagnostics.conditions import bin_columns
from labelkit.encoders.features import EncoderName, stack_and_embed_tables
from labelkit.models.base_learners import MAX_TREE_COLUMNS, build_linear_model
from labelkit.models.columns import drop_embedding_columns
from labelkit.models.encoding import TableEncoder
from labelkit.models.folds import hash_encoded_rows

MAX_SAMPLE_ROWS = 20_000  # of each sample
MIN_ROWS = 20
SIGNIFICANCE_LEVEL = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Shift:
    """The result of `compare_samples`.

    Attributes:
        auc: The held-out AUC of a classifier that predicts the sample of a row; 0.5 means no shift.
        p_value: The probability of at least this AUC if both samples come from one population.
        columns: The shifted columns, by descending `distance`, the largest difference in the proportion of rows
            that meet a condition; that `condition`; both proportions; and a Bonferroni `p_value`.
    """

    auc: float
    p_value: float
    columns: pd.DataFrame

    @property
    def differs(self) -> bool:
        """Whether the classifier or any column shows a shift, at a significance level of 1%."""
        return self.p_value < SIGNIFICANCE_LEVEL or not self.columns.empty

    def __repr__(self) -> str:
        columns = format_count(len(self.columns), "shifted column")
        return f"Shift(AUC {self.auc:.3f}, p-value {self.p_value:.2g}, {columns})"


@report_progress("Comparing samples")
def compare_samples(
    first: Features, second: Features, random_state: RandomState = 0, *, encoder: EncoderName = None
) -> Shift:
    """Run a classifier two-sample test, for example on training and test data.

    It uses up to 20,000 rows of each sample. The classifier reads the words of a text, but `Shift.columns` compares
    texts only by their length.

    Args:
        first: The rows of one sample.
        second: The rows of the other, with the same columns.
        random_state: The seed for subsampling, the held-out split and the classifier.
        encoder: As in `embed`.

    Returns:
        Whether the samples differ, how much, and in which columns.

    Examples:
        >>> import numpy as np, labelkit as lk
        >>> rows = np.random.default_rng(0).normal(size=(200, 5))
        >>> shift = lk.compare_samples(rows[:100], rows[100:] + [0, 0, 3, 0, 0])
        >>> shift.differs, shift.columns.index.tolist()
        (True, [2])
    """
    seed = resolve_seed(random_state)
    rng, samples = np.random.default_rng(seed), [to_features(first), to_features(second)]
    if (row_count := min(sample.shape[0] for sample in samples)) < MIN_ROWS:
        raise InputError(f"Each sample needs at least {MIN_ROWS} rows; the smaller has {row_count}.")
    stacked = stack_and_embed_tables(samples[0], samples[1], encoder)
    is_second = np.arange(stacked.shape[0]) >= samples[0].shape[0]
    encoding = TableEncoder.fit(stacked)  # on all rows, to detect columns of consecutive ids
    encoding.validate_usable_columns()
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(is_second == side))[:MAX_SAMPLE_ROWS] for side in (False, True)]
    )
    sample, is_second = take_rows(stacked, rows), is_second[rows]
    encoded = encoding.transform(sample)
    held_out = hash_encoded_rows(encoded, seed) % 2 == 0  # by content, to keep duplicates together
    if min(count_code_pairs(held_out.astype(int), is_second.astype(int), (2, 2)).flat) < 2:
        held_out = np.arange(len(rows)) % 2 == 0
    scores = _compute_held_out_scores(encoded.to_matrix(), is_second, held_out, seed)
    sample_scores = scores[is_second[held_out]], scores[~is_second[held_out]]
    test = mannwhitneyu(*sample_scores, alternative="greater")
    frame = pd.DataFrame() if sparse.issparse(sample) else drop_embedding_columns(pd.DataFrame(sample))
    id_names = encoding.get_column_names("id")
    columns = _find_shifted_columns(frame.loc[:, [str(name) not in id_names for name in frame]], is_second)
    return Shift(
        float(test.statistic / (len(sample_scores[0]) * len(sample_scores[1]))), float(test.pvalue), columns
    )


def _compute_held_out_scores(
    matrix: Features, is_second: BoolArray, held_out: BoolArray, seed: int
) -> FloatArray:
    models = [build_linear_model(matrix)]
    if not sparse.issparse(matrix) and matrix.shape[1] <= MAX_TREE_COLUMNS:
        models.append(
            HistGradientBoostingClassifier(max_iter=40, max_depth=3, early_stopping=False, random_state=seed)
        )
    train, test = matrix[np.flatnonzero(~held_out)], matrix[np.flatnonzero(held_out)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        scores = [model.fit(train, is_second[~held_out]).decision_function(test) for model in models]
    return np.asarray(np.sum(scores, axis=0))


def _find_shifted_columns(frame: pd.DataFrame, is_second: BoolArray) -> pd.DataFrame:
    rows, sizes = [], np.bincount(is_second)
    for name, binned in bin_columns(frame).items():
        masks = binned.condition_masks
        counts = masks @ count_code_pairs(binned.codes, is_second.astype(int), (masks.shape[1], 2))
        totals, proportions = counts.sum(axis=1), counts / sizes
        distribution = sizes.sum(), sizes[0], totals
        tails = hypergeom.cdf(counts[:, 0], *distribution), hypergeom.sf(counts[:, 0] - 1, *distribution)
        p_value = 2 * np.nanmin(tails) * len(counts) * frame.shape[1]
        largest = np.abs(proportions[:, 0] - proportions[:, 1]).argmax()
        if p_value < SIGNIFICANCE_LEVEL:
            rows.append(
                (
                    name,
                    np.ptp(proportions[largest]),
                    str(binned.conditions[largest]),
                    *proportions[largest],
                    p_value,
                )
            )
    table = pd.DataFrame(rows, columns=["column", "distance", "condition", "first", "second", "p_value"])
    return table.set_index("column").sort_values("distance", ascending=False)
