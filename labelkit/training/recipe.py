"""The settings of a training run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from labelkit.core.errors import InputError, format_values

# By field: its type, a predicate that is false for NaN, and its description for error messages.
_FIELD_CONSTRAINTS: dict[str, tuple[type, Callable[[Any], bool], str]] = {
    **dict.fromkeys(["alpha", "forget_rate"], (Real, lambda value: 0 <= value < 1, "from 0 to below 1")),
    **dict.fromkeys(
        ["width", "epochs", "batch_size"], (Integral, lambda value: value > 0, "positive and an integer")
    ),
    **dict.fromkeys(
        ["weight_decay", "forget_scale"], (Real, lambda value: 0 <= value < math.inf, "finite and at least 0")
    ),
    "learning_rate": (Real, lambda value: 0 < value < math.inf, "positive and finite"),
}


@dataclass(frozen=True)
class Recipe:
    """How the networks are built and trained. The defaults are labelkit's; `PAPER` has the published choices.

    Args:
        alpha: How far a row with certainty 1 moves toward its synthetic partner.
        width: Hidden units of the wider network. None is a quarter of the number of features.
        epochs: None trains for a number of steps that grows slowly with the rows.
        batch_size: Rows in each step.
        learning_rate: The initial learning rate of AdamW.
        weight_decay: For two classes and up to 2,000 rows. It falls as either grows.
        forget_rate: The proportion of each batch that co-teaching excludes. None estimates it from the
            certainties, as `forget_scale` times the expected label error rate.
        forget_scale: See `forget_rate`.
        soft_targets: Train on the consensus probabilities, and not on its labels alone.
        per_class: Apply the forget rate within each class, so that a rare class is not excluded entirely.
        fresh_partners: Resample the perturbation in each epoch.
        match_priors: Weight the classes to the class priors that the consensus estimated.
        mixup: Interpolate each row and its target toward another row, with a weight of up to 0.5.
        trust_gold: Never exclude a row with a gold label, and weight it more the noisier the other labels are.
        ridge: Blend CrowdTeacher's predictions with those of a ridge regression on random features, with a
            weight that held-out rows determine.

    Examples:
        >>> import labelkit as lk
        >>> lk.CrowdTeacher(recipe=lk.Recipe(mixup=False)).recipe.mixup
        False
    """

    alpha: float = 0.11
    width: int | None = 256
    epochs: int | None = None
    batch_size: int = 128
    learning_rate: float = 0.003
    weight_decay: float = 4.0
    forget_rate: float | None = None
    forget_scale: float = 0.25
    soft_targets: bool = True
    per_class: bool = True
    fresh_partners: bool = True
    match_priors: bool = True
    mixup: bool = True
    trust_gold: bool = True
    ridge: bool = True

    def __post_init__(self) -> None:
        for name, (number_type, is_valid, requirement) in _FIELD_CONSTRAINTS.items():
            value: Any = getattr(self, name)
            if value is None and name in ("width", "epochs", "forget_rate"):
                continue
            if isinstance(value, bool) or not isinstance(value, number_type) or not is_valid(value):
                raise InputError(f"{name} must be {requirement}, not {value!r}.")
        for name in (
            "soft_targets",
            "per_class",
            "fresh_partners",
            "match_priors",
            "mixup",
            "trust_gold",
            "ridge",
        ):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The hyperparameters that all recipes share. `Schedule.from_recipe` has the formulas for the first five.

    Attributes:
        base_row_count: Up to this many rows, the recipe's batch size and weight decay apply unscaled.
        decay_start_proportion: After this proportion of the steps, the learning rate falls linearly to 0.
        warmup_proportion: The proportion of the epochs over which the forget rate rises from 0.
        max_forget_rate: The upper bound of an estimated forget rate.
        assumed_error_rate: Replaces the estimated label error rate when every certainty is 1.
        max_mixup_weight: The upper bound of the second row's weight in mixup.
        max_gold_weight: The upper bound of a gold row's weight, relative to the other rows.
        neighbor_proportion: A row's partners are sampled from this nearest proportion of the synthetic rows.
        partner_count: Partners that are sampled per row, with `Recipe.fresh_partners`.
        head_weight_step_count: Optimizer steps for the averaging weights of `DoctorNet`.
    """

    base_row_count: int = 2_000
    base_step_count: int = 500
    step_count_exponent: float = 0.5
    batch_size_exponent: float = 0.4
    max_batch_size: int = 1_024
    decay_start_proportion: float = 0.4
    warmup_proportion: float = 0.1
    max_forget_rate: float = 0.5
    assumed_error_rate: float = 0.1
    max_mixup_weight: float = 0.5
    max_gold_weight: float = 5.0
    neighbor_proportion: float = 0.1
    partner_count: int = 16
    head_weight_step_count: int = 100
    head_weight_learning_rate: float = 0.05


PAPER = Recipe(
    width=None,
    epochs=100,
    learning_rate=0.001,
    weight_decay=0.0,
    forget_scale=1.0,
    soft_targets=False,
    per_class=False,
    fresh_partners=False,
    match_priors=False,
    mixup=False,
    trust_gold=False,
    ridge=False,
)
# Embeddings already separate the classes, so without stronger regularization the networks memorize label errors.
EMBEDDING_RECIPE = Recipe(weight_decay=30.0, forget_scale=1.0)
EMBEDDING_REGRESSION_RECIPE = Recipe(weight_decay=100.0, forget_scale=1.0)
_RECIPES_BY_NAME = {"default": Recipe(), "paper": PAPER}


def resolve_recipe(
    recipe: Any, has_embeddings: bool = False, embedding_recipe: Recipe = EMBEDDING_RECIPE
) -> Recipe:
    """Resolve a name to its `Recipe`. With `has_embeddings`, "default" selects `embedding_recipe`."""
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, str) or recipe not in _RECIPES_BY_NAME:
        raise InputError(
            f"Unknown recipe {recipe!r}. Choose from {format_values(_RECIPES_BY_NAME)}, or pass a Recipe."
        )
    return embedding_recipe if has_embeddings and recipe == "default" else _RECIPES_BY_NAME[recipe]
