"""Safeguards for selected gold labels. Selection by the evidence does not bias a fit; selection by the outcome does."""

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.correction.config import CorrectionConfig
from labelkit.stats.z_scores import compute_paired_z_score


def find_usable_gold(is_wrong: BoolArray, is_sampled: BoolArray, config: CorrectionConfig) -> BoolArray:
    """Mask the gold labels to learn from: all, or only the random sample if the others are nearly all corrections.

    A list of corrections is no sample of the labels that it omits.

    Args:
        is_wrong: For each gold label, whether the given label differs from it.
        is_sampled: For each gold label, whether it belongs to the random sample.
        config: The hyperparameters.
    """
    is_selected_error = is_wrong[~is_sampled]
    return is_sampled | (is_selected_error.sum() <= config.max_selected_error_rate * len(is_selected_error))


def is_selected_gold_harmful(loss_increases: FloatArray, config: CorrectionConfig) -> bool:
    """Test whether a fit on all gold labels is worse on the random sample than a fit on that sample alone.

    Args:
        loss_increases: For each item of the random sample, the first fit's held-out loss minus the second's.
        config: The hyperparameters.
    """
    return compute_paired_z_score(loss_increases) > config.max_selection_z_score
