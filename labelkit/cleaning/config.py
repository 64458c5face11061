"""Decision thresholds of the policy "auto"."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ValidationConfig:
    """Thresholds for dropping rows. A z-score is a gain in held-out accuracy over its standard error."""

    min_drop_probability: float = 0.5  # the lowest error probability of a dropped row
    early_stop_z_score: float = 2.0  # once every learner gains this much, the other splits are skipped
    max_loss_z_score: float = 1.0  # no row is dropped if any learner loses more


DEFAULT_CONFIG = ValidationConfig()
