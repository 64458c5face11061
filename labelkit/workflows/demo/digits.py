"""scikit-learn's handwritten digits, with simulated annotators."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from labelkit.simulate.crowds import simulate_crowd

DIGIT_SIZE = 8  # pixels on each side of a source image
IMAGE_SCALE = 12  # output pixels per source pixel
ANNOTATOR_ACCURACIES = np.append(np.linspace(0.55, 0.9, 12), [0.1] * 3)  # the last three are at chance level
MISREAD_DIGITS = {7: 1, 9: 4, 8: 3, 6: 5}


def build_digit_tables(random_state: int) -> dict[str, pd.DataFrame]:
    """Return the votes, features, noisy labels and true labels, by file stem."""
    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    file_names = pd.Index([f"{number:04}.png" for number in digits.index], name="item")
    pixels, digits = pixels.set_axis(file_names), digits.set_axis(file_names).rename("label")
    features, test_features, truth, test_truth = train_test_split(
        pixels, digits, test_size=0.3, stratify=digits, random_state=random_state
    )
    votes = simulate_crowd(
        truth, ANNOTATOR_ACCURACIES, votes_per_item=3, hard_share=0.1, random_state=random_state
    ).votes
    votes["annotator"] = "simulated-" + votes["annotator"].astype(str)
    return {
        "votes": votes,
        "features": features,
        "table": features.assign(label=votes.drop_duplicates("item").set_index("item")["label"]),
        "biased": features.assign(label=_simulate_biased_labels(features, truth)),
        "truth": truth.to_frame(),
        "test_features": test_features,
        "test_truth": test_truth.to_frame(),
    }


def _simulate_biased_labels(pixels: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """Map the digits of `MISREAD_DIGITS` wherever their total intensity is below the median of their class."""
    intensity = pixels.sum(axis=1)
    is_faint = intensity < intensity.groupby(truth).transform("median")
    return truth.mask(is_faint, truth.replace(MISREAD_DIGITS))
