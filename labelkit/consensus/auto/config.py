"""Hyperparameters of the default consensus. Numerical tolerances and resource limits are beside their code."""

from dataclasses import dataclass, field, fields

from labelkit.consensus.annotators.config import CopyingConfig
from labelkit.correction.config import CorrectionConfig


def _define_correction(default: float, disabled: float = 0.0) -> float:
    return field(default=default, metadata={"disabled": disabled})


@dataclass(frozen=True, kw_only=True)
class AutoConfig:
    """Hyperparameters of `Auto`. A correction is a field whose `metadata["disabled"]` value turns it off.

    Examples:
        >>> import labelkit as lk
        >>> lk.Auto(config=AutoConfig(vote_damping=0.0)).config.vote_damping
        0.0
    """

    # Prior strengths, in votes.
    crowd_prior_strength: float = 10.0  # crowd accuracy, toward the midpoint of chance and 1
    skill_prior_strength: float = 10.0  # annotator accuracy, toward the crowd's
    bias_prior_strength: float = 5.0  # annotator bias for a label, toward none
    row_prior_strength: float = 15.0  # a confusion row, toward the row that skill and bias imply
    cell_prior_strength: float = 3.0  # a confusion cell; the minimum when there are many classes
    unseen_class_pseudocount: float = 2.0  # per class, in the effective vote count of balanced accuracy
    # The Dirichlet concentration of annotators' class priors at which the bias, row and cell priors double.
    reference_concentration: float = _define_correction(20.0)

    # Latent class models.
    symmetric_confusion_weight: float = _define_correction(0.3)  # in the crowd matrix; prevents class drift
    max_uniform_log_prior_std: float = _define_correction(0.5)  # below it, a uniform class prior is tried
    max_intraclass_correlation: float = 0.95  # of the true classes of one annotator's items
    min_excess_agreement: float = 0.05  # above chance, for the initial accuracy

    # Significance.
    significance_z_score: float = 2.0
    labeling_function_z_score: float = 3.0
    min_testable_votes: int = 20  # with fewer, an annotator may use one label by chance
    min_reference_votes_per_item: float = 1.5  # ordinary votes, to fit the coverage of labeling functions
    min_informedness: float = 0.15  # below it, an annotator is uninformative
    min_gold_informedness: float = 0.5  # of the best annotator, for selected gold to validate overrides
    min_class_informedness: float = _define_correction(0.3, 1.0)  # above it, a model cannot be refuted

    # Identification.
    min_reference_proportion: float = _define_correction(0.1)  # of votes that have informative peers
    max_marginal_distance: float = 0.2  # between the marginal distributions of an annotator and their peers
    min_peer_kappa: float = 0.1  # lower confidence bound for an informative annotator
    max_uninformative_correlation: float = 0.35  # upper confidence bound, with peers
    min_external_votes: int = 10  # on gold or in earlier batches, which identify an annotator without peers

    # Shared errors.
    full_dependence_correlation: float = 0.01  # the error correlation from which the next three apply fully
    anchor_weight: float = _define_correction(1 / 3)  # of vote proportions in the M-step's responsibilities
    accuracy_model_weight: float = _define_correction(1 / 3)  # in the average with the best model
    vote_damping: float = _define_correction(0.125)  # temperature added per further vote on an item
    vote_proportion_covariance: float = 0.015  # the error covariance at which vote proportions dominate
    max_vote_proportion_weight: float = _define_correction(0.95)
    vote_count_exponent: float = _define_correction(2.0)  # lowers that weight on items with few votes
    smoothing_pseudocount: float = 3.0  # over all classes of the vote proportions
    min_duplicate_copy_rate: float = _define_correction(0.9)  # merges copiers in the vote proportions too
    copying: CopyingConfig = field(default_factory=CopyingConfig)

    # The weight of the vote proportions on an item where the models override the votes.
    unproven_weight: float = _define_correction(0.5)  # unanimous votes, without held-out support
    contested_weight: float = _define_correction(0.5)  # a majority with which the accuracy model agrees
    refuted_weight: float = _define_correction(1.0)  # a majority that held-out votes support

    # Feature model.
    model_probability_offset: float = 1e-4  # over all classes, so that a zero cannot exclude a class
    max_model_exponent: float = 3.0
    max_model_error_ratio: float = 0.5  # model error rate over that of single votes, to override them
    single_vote_noise_grid: tuple[float, ...] = (
        0.0,
        0.02,
        0.05,
        0.1,
        0.2,
        0.3,
        0.45,
        0.6,
        0.8,
    )  # guess rates
    vote_proportion_model_exponent: float = _define_correction(0.4)
    trained_model_temperature: float = _define_correction(1.75, 1.0)  # a trained model repeats shared errors

    correction: CorrectionConfig = field(default_factory=CorrectionConfig)


def get_disabled_values() -> dict[str, float]:
    """Map each correction's field name in `AutoConfig` to the value that disables it."""
    return {entry.name: entry.metadata["disabled"] for entry in fields(AutoConfig) if entry.metadata}
