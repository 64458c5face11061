"""`find_label_issues`: validate and align the inputs, run a method, and attach item ids to its results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from labelkit.confident.auto import cap_unproven_errors, score_items
from labelkit.confident.config import DEFAULT_CONFIG, ConfidentConfig
from labelkit.confident.error_range import compute_min_error_rate
from labelkit.confident.evidence import LabelEvidence
from labelkit.confident.flags import (
    FlaggedPartition,
    concatenate_estimates,
    estimate_errors_from_posterior,
    get_flagged_partitions,
    override_with_gold,
)
from labelkit.confident.gold import apply_gold
from labelkit.confident.joint import estimate_joint
from labelkit.confident.partitions import MIN_CLASS_ROWS, LabelledData, split_labels
from labelkit.confident.pruning import PRUNING_METHODS, build_pruning_scorer
from labelkit.confident.result import LabelIssues, ScoredPartition
from labelkit.core.arrays import BoolArray, FloatArray, IntArray, encode_one_hot
from labelkit.core.errors import InputError, emit_warning, format_count, format_values
from labelkit.core.partitions import InMemoryPartitions, Partitions, limit_blas_threads
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.alignment import (
    Features,
    align_features,
    align_groups,
)
from labelkit.data.gold import GoldLabels
from labelkit.data.in_sample import IN_SAMPLE_REMEDY, is_in_sample, is_underconfident
from labelkit.data.labels import Labels, build_labels, warn_similar_classes
from labelkit.data.probabilities import (
    Probabilities,
    align_probabilities,
    reject_model_options,
)

if TYPE_CHECKING:  # this loads scikit-learn
    from labelkit.models.components import KernelComponents

METHODS = ("auto", *PRUNING_METHODS)

CHANCE_LEVEL_WARNING = (
    "The model predicts the labels no better than chance, so it cannot find label issues. Pass more "
    "informative features, or check that rows and labels are aligned."
)
MIN_REPORTED_UNDERCONFIDENCE = 0.15
UNDERCONFIDENCE_NOTE = (
    "The model's accuracy on the given labels is far higher than its confidence. This is harmless for "
    "out-of-fold predictions. If the model was trained on these rows, the flags and the estimated error rate "
    "miss most label issues."
)
IN_SAMPLE_WARNING = (
    "The probabilities look in-sample: they reproduce the given labels, which hides label errors. They give no "
    f"estimate of the error rate. {IN_SAMPLE_REMEDY}"
)


class _IssueTotals(NamedTuple):
    expected_error_count: float
    flagged_count: int
    gold_mismatch_count: int


def find_label_issues(
    labels: Any,
    pred_probs: Any = None,
    features: Features = None,
    method: str = "auto",
    gold: Any = None,
    *,
    random_gold: Any = None,
    classifier: Any = None,
    groups: Any = None,
    random_state: RandomState = 0,
) -> LabelIssues:
    """Find label issues: the given labels that are probably wrong.

    pandas inputs are matched by index and class name. Arrays are matched by position, with a column for each
    sorted class. Memory-mapped probabilities are read in blocks. With Dask labels or probabilities, the
    work runs on each partition, and the result is a `DaskLabelIssues`.

    Args:
        labels: One label per item. Items without one are skipped.
        pred_probs: Out-of-fold probabilities. Give these or `features`.
        features: A row per item, from which labelkit makes the probabilities.
        method: "auto", whose error probabilities are calibrated; a published rule, "confident_joint",
            "prune_by_class", "prune_by_noise_rate" or "both"; or "cleanlab" for that package's flags.
        gold: True labels by item id.
        random_gold: True labels of a random sample, as in `aggregate`. They verify `error_range`, whose
            high end is 1 without them.
        classifier: A scikit-learn classifier to use on `features` in place of the default model.
        groups: A value per item. Items that share one are kept in one fold. Like `classifier`, it is
            refused beside `pred_probs`.
        random_state: The seed for the folds and the default model.

    Returns:
        Each item's flag as `table`, the proportion of wrong labels as `error_range`, and the noise
        between the classes.

    Examples:
        >>> import labelkit as lk
        >>> labels = ["cat"] * 30 + ["dog"] * 30
        >>> issues = lk.find_label_issues(labels, [[0.9, 0.1]] * 29 + [[0.1, 0.9]] * 31)
        >>> issues.ranked.index.tolist()
        [29]
    """
    validate_method(method)
    if pred_probs is None and features is None:
        raise InputError("To find label issues, pass features or out-of-fold pred_probs.")
    reject_model_options(pred_probs, features, classifier, groups)
    seed = resolve_seed(random_state)
    given = build_labels(labels, index_source=features if pred_probs is None else pred_probs)
    gold_labels, is_sampled = GoldLabels.from_inputs([gold], [random_gold]).align_to_items(
        given.items, given.classes
    )
    if pred_probs is None:
        given = given.recode_classes(gold_labels.classes)
        issues = find_issues_from_features(
            given,
            align_features(features, given.items, given.all_items),
            method,
            gold_labels.codes,
            classifier=classifier,
            groups=align_groups(groups, given.items, given.all_items),
            random_state=seed,
        )
    else:
        # A model of the given labels has no column for a class that only the gold labels use.
        has_gold_columns = np.shape(pred_probs)[-1] >= len(gold_labels.classes)
        classes = gold_labels.classes if has_gold_columns else given.classes
        probabilities = align_probabilities(pred_probs, given.items, given.all_items, classes)
        probabilities = probabilities.add_classes(gold_labels.classes)
        given = given.recode_classes(probabilities.classes)
        issues = find_issues_from_probabilities(given, probabilities, method, is_out_of_sample=False)
    issues = replace(issues, notes=(*warn_similar_classes(given.classes), *issues.notes), _seed=seed)
    issues = apply_gold(issues, gold_labels.recode_labels(given.classes), is_sampled)
    return replace(issues, notes=(*gold_labels.notes, *issues.notes))


def refit_label_issues(issues: LabelIssues, gold: GoldLabels) -> LabelIssues:
    """Return `issues` with `gold` in place of its gold labels. No classifier is trained again."""
    evidence = issues._get_evidence()
    gold_labels, is_sampled = gold.align_to_items(evidence.given.items, evidence.given.classes)
    if len(gold_labels.classes) > len(issues.classes):
        extended = find_issues_from_probabilities(
            evidence.given.recode_classes(gold_labels.classes),
            evidence.probabilities.add_classes(gold_labels.classes),
            issues.method,
            is_out_of_sample=evidence.components is not None,
            components=evidence.components,
            can_rank=bool(issues._is_noisy_class.any()),
        )
        issues = replace(extended, notes=(issues._without_gold or issues).notes, _seed=issues._seed)
    issues = apply_gold(issues, gold_labels.codes, is_sampled)
    return replace(issues, notes=(*gold_labels.notes, *issues.notes))


def validate_method(method: str) -> None:
    """Raise `InputError` unless `method` is in `METHODS`."""
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Choose from {format_values(METHODS, 10)}.")


def find_issues_from_features(
    given: Labels,
    features: Features,
    method: str,
    gold: IntArray,
    *,
    config: ConfidentConfig = DEFAULT_CONFIG,
    **options: Any,
) -> LabelIssues:
    """Run `method` on out-of-fold probabilities from `features`, which has a row per item of `given`.

    Args:
        given: The given labels.
        features: Aligned with `given.items`.
        method: One of `METHODS`.
        gold: A class code per item, or -1. It replaces the given label in training; `apply_gold` does the rest.
        config: The hyperparameters.
        **options: Passed to `CrossValidator`.

    Returns:
        The issues, with a sample of rows on which to validate a policy.
    """
    from labelkit.models.estimators import recode_class_weights  # these load scikit-learn
    from labelkit.models.out_of_sample import CrossValidator

    options["classifier"] = recode_class_weights(options.get("classifier"), given.classes)
    training_labels = np.where(gold >= 0, gold, given.codes)
    validator = CrossValidator(features, training_labels, **options)
    values = validator.predict_probabilities(encode_one_hot(training_labels, len(given.classes)))
    probabilities = Probabilities(values, given.items, given.classes, given.items[:0])
    issues = find_issues_from_probabilities(
        given,
        probabilities,
        method,
        is_out_of_sample=True,
        components=validator.components,
        can_rank=validator.can_rank(values),
        config=config,
    )
    return replace(
        issues, notes=(*validator.notes, *issues.notes), _validation_sample=validator.validation_sample
    )


def find_issues_from_probabilities(
    given: Labels,
    probabilities: Probabilities,
    method: str,
    *,
    is_out_of_sample: bool,
    components: KernelComponents | None = None,
    can_rank: bool = True,
    config: ConfidentConfig = DEFAULT_CONFIG,
) -> LabelIssues:
    """Run `find_issues_in_partitions` in memory, without gold labels. `probabilities` aligns with `given`."""
    gold = np.full(len(given.codes), -1, np.int16)
    data = LabelledData(
        InMemoryPartitions(split_labels(given.codes, gold, probabilities)),
        given.classes,
        probabilities.has_named_columns,
    )

    def attach_ids(scored: Partitions[ScoredPartition]) -> Partitions[FlaggedPartition]:
        return InMemoryPartitions(
            [FlaggedPartition(given, concatenate_estimates(scored.gather(lambda part: part.estimate)), gold)]
        )

    issues = find_issues_in_partitions(
        data, method, attach_ids, is_out_of_sample=is_out_of_sample, can_rank=can_rank, config=config
    )
    (estimate,) = get_flagged_partitions(issues).gather(lambda part: part.estimate)
    return replace(issues, _evidence=LabelEvidence(given, probabilities, estimate, components))


def find_issues_in_partitions(
    data: LabelledData,
    method: str,
    attach_ids: Callable[[Partitions[ScoredPartition]], Partitions[FlaggedPartition]],
    *,
    is_out_of_sample: bool,
    can_rank: bool = True,
    config: ConfidentConfig = DEFAULT_CONFIG,
) -> LabelIssues:
    """Run a method on partitions, wherever they are.

    Args:
        data: The labels and probabilities.
        method: One of `METHODS`.
        attach_ids: Joins the estimates to the items' ids.
        is_out_of_sample: Whether the probabilities are known to be out-of-fold.
        can_rank: False if the features are known to be too coarse to order the items by difficulty.
        config: The hyperparameters.
    """
    if data.class_count < 2:
        raise InputError(
            f"Every label is {format_values(data.classes)}. Finding errors needs at least two classes."
        )
    joint, counted = estimate_joint(data)
    data.validate_column_order()
    with limit_blas_threads():
        calibrated = data.correct_prior_shift(config.max_prior_ratio)
        calibrated_joint = joint if calibrated is data else estimate_joint(calibrated)[0]
        is_learned = data.has_enough_rows & calibrated_joint.is_learned_class
        is_informative = calibrated.is_better_than_chance() and bool(is_learned.any())
        has_leakage = not is_out_of_sample and is_in_sample(*data.fit_sample)
        min_error_rate = 0.0
        if is_informative and can_rank:
            min_error_rate = compute_min_error_rate(calibrated.fit_sample, is_learned, config)
        assessed, is_noisy_class = (
            data.has_enough_rows,
            is_learned & (min_error_rate >= config.min_proven_error_rate),
        )
        if method != "auto":
            scored = counted.map(build_pruning_scorer(method, data, joint))
        elif is_informative:
            assessed, scored = is_learned, score_items(calibrated, calibrated_joint, is_learned, config)
            errors_by_label = scored.sum(partial(_sum_errors_by_label, data.class_count))
            is_noisy_class &= (
                errors_by_label
                >= config.min_class_error_ratio * min_error_rate * data.item_count / data.class_count
            )
            scored = scored.map(
                partial(cap_unproven_errors, is_noisy_class, config.max_unproven_error_probability)
            )
        else:
            scored = data.partitions.map(
                lambda part: ScoredPartition(part, estimate_errors_from_posterior(None, part.labels))
            )

    notes: tuple[str, ...] = () if is_informative else (emit_warning(CHANCE_LEVEL_WARNING),)
    if has_leakage:
        notes += (emit_warning(IN_SAMPLE_WARNING),)
    elif (
        is_informative
        and not is_out_of_sample
        and is_underconfident(*data.fit_sample, MIN_REPORTED_UNDERCONFIDENCE)
    ):
        notes += (UNDERCONFIDENCE_NOTE,)
    unassessed = ~assessed & (data.class_sizes > 0)
    if unassessed.any() and method != "cleanlab":
        scored = _impute_unassessed_errors(scored, assessed, data.class_sizes)
        notes += _format_unassessed_notes(data, unassessed)
    scored = scored.map(_override_with_gold)
    totals = scored.sum(_compute_totals)
    min_error_rate = max(min_error_rate, totals.gold_mismatch_count / data.item_count)
    error_count = float(
        np.maximum(
            totals.expected_error_count if method == "auto" else joint.error_count,
            min_error_rate * data.item_count,
        )
    )
    flagged = attach_ids(scored)
    if missing_count := flagged.sum(lambda part: part.given.missing_count):
        notes += (f"Skipped {format_count(missing_count, 'item')} without a label.",)
    return LabelIssues(
        method=method,
        classes=data.classes,
        estimated_errors=np.nan if has_leakage else error_count,
        error_range=(min_error_rate, 1.0),
        n_flagged=totals.flagged_count,
        not_assessed=data.classes[unassessed],
        notes=notes,
        _partitions=flagged,
        n_fixed=totals.gold_mismatch_count,
        n_checked=0,
        _joint=joint,
        _config=config,
        _is_noisy_class=is_noisy_class,
    )


def _format_unassessed_notes(data: LabelledData, unassessed: BoolArray) -> tuple[str, ...]:
    causes = {
        f"they have fewer than {MIN_CLASS_ROWS} rows": data.classes[unassessed & ~data.has_enough_rows],
        "the model cannot separate them from other classes": data.classes[unassessed & data.has_enough_rows],
    }
    return tuple(
        f"Not assessed, because {cause}: {format_values(classes)}."
        for cause, classes in causes.items()
        if len(classes)
    )


def _impute_unassessed_errors(
    scored: Partitions[ScoredPartition], assessed: BoolArray, sizes: IntArray
) -> Partitions[ScoredPartition]:
    """Give the items of unassessed classes the mean error probability of the other items, and no flag."""
    errors = scored.sum(lambda part: part.estimate.error_probability[assessed[part.partition.labels]].sum())
    rate = float(errors / sizes[assessed].sum()) if assessed.any() else np.nan
    return scored.map(partial(_fill_error_rate, assessed, rate))


def _sum_errors_by_label(class_count: int, part: ScoredPartition) -> FloatArray:
    return np.bincount(part.partition.labels, part.estimate.error_probability, class_count).astype(np.float64)


def _compute_totals(part: ScoredPartition) -> _IssueTotals:
    gold, estimate = part.partition.gold, part.estimate
    masks = estimate.flagged, (gold >= 0) & (gold != part.partition.labels)
    return _IssueTotals(
        float(estimate.error_probability.sum()), *(int(np.count_nonzero(mask)) for mask in masks)
    )


def _fill_error_rate(assessed: BoolArray, rate: float, part: ScoredPartition) -> ScoredPartition:
    rows, estimate = assessed[part.partition.labels], part.estimate
    error = np.where(rows, estimate.error_probability, rate)
    return ScoredPartition(
        part.partition, estimate._replace(error_probability=error, flagged=estimate.flagged & rows)
    )


def _override_with_gold(part: ScoredPartition) -> ScoredPartition:
    partition = part.partition
    return ScoredPartition(partition, override_with_gold(part.estimate, partition.labels, partition.gold))
