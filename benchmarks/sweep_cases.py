"""The cases of `benchmarks.sweep`: each public function and command, with its inputs and its peer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

import labelkit as lk
from benchmarks.peers import to_cleanlab_table, to_crowdkit_table
from benchmarks.sweep_inputs import LAYOUT_WRITERS, Shape

SMALL, MEDIUM, MILLION, LARGE = 1_000, 100_000, 1_000_000, 10_000_000


def list_shapes(max_size):
    return [Shape(size) for size in sorted({SMALL, MEDIUM, max_size})]


MANY_CLASSES = Shape(MEDIUM, 1_000, variant="1,000 classes")
EDGE_CASE_SHAPES = [
    MANY_CLASSES,
    Shape(MILLION, 5, 100_000, "100,000 annotators"),
    Shape(MILLION, 1_000, 100_000, "100,000 annotators, 1,000 classes"),
    Shape(2 * MEDIUM, 5, 100_000, "one item with half"),
    Shape(LARGE, variant="string ids"),
]


def build_consensus_case(method):
    def run_case(votes, probabilities=None):
        result = lk.aggregate(votes, method, pred_probs=probabilities)
        return result.labels, result.certainty, result.probabilities

    return run_case


def build_crowdkit_case(name, **options):
    def run_case(votes):
        from crowdkit import aggregation

        return getattr(aggregation, name)(**options).fit(to_crowdkit_table(votes))

    return run_case


def compute_crowdkit_alpha(votes):
    from crowdkit.metrics.data import alpha_krippendorff

    return alpha_krippendorff(to_crowdkit_table(votes))


def run_cleanlab_crowdlab(votes, probabilities):
    from cleanlab.multiannotator import get_label_quality_multiannotator

    only_labels = {"return_detailed_quality": False, "return_annotator_stats": False, "verbose": False}
    return get_label_quality_multiannotator(to_cleanlab_table(votes)[0], probabilities, **only_labels)


def find_cleanlab_issues(labels, probabilities):
    from cleanlab.filter import find_label_issues

    return find_label_issues(labels, probabilities)


def fit_clean_learning(features, labels):
    from cleanlab.classification import CleanLearning

    return CleanLearning(LogisticRegression()).fit(features, labels)


def compute_sklearn_metrics(probabilities, labels):
    from sklearn import metrics

    metrics.classification_report(labels, probabilities.argmax(axis=1), zero_division=0)
    return metrics.log_loss(labels, probabilities), metrics.roc_auc_score(
        labels, probabilities, multi_class="ovr"
    )


def refit_cleaning(cleaning, random_gold):
    return cleaning.refit(random_gold=random_gold)


def apply_to_halves(function):
    return lambda features: function(features[::2], features[1::2])


class Case(NamedTuple):
    """`arguments` name attributes of `Data`, or its files. Without `function`, they are a command line."""

    function: Callable | None
    arguments: str
    shapes: list[Shape]
    peer: Callable | None = None
    peer_limit: int = MILLION


VOTES, LABELS = [*list_shapes(LARGE), *EDGE_CASE_SHAPES], [*list_shapes(LARGE), MANY_CLASSES]
TO_MILLION = list_shapes(MILLION)
COMMANDS = {
    "audit, label sets": "audit label_sets.csv --out out",
    "audit, spans": "audit span_votes.csv --features span_vote_texts.csv --out out",
    "audit, spans, Label Studio": "audit span_votes.label_studio.json --out out",
    "audit, boxes": "audit box_votes.csv --out out",
    "audit, boxes, Label Studio": "audit box_votes.label_studio.json --out out",
    "audit, plan": "audit votes.csv --budget 1000 --out out",
    "audit, systems": "audit votes.csv --features outputs.csv --systems system --groups prompt --positive 0 "
    "--random-gold vote_gold.csv --out out",
    "clean, numbers": "clean number_table.csv --out out",
    "clean, label sets": "clean set_table.csv --out out",
    "clean, spans": "clean spans.csv --features span_texts.csv --predictions span_predictions.csv --out out",
    "clean, spans, CoNLL, tagger": "clean spans.conll --out out",
    "clean, spans, JSON Lines": "clean spans.jsonl --predictions span_predictions.csv --out out",
    "clean, boxes": "clean boxes.csv --predictions box_predictions.csv --out out",
    "clean, boxes, COCO": "clean boxes.coco.json --predictions box_predictions.coco.json --out out",
    "clean, boxes, YOLO": "clean boxes.yolo --out out",
    "train, numbers": "train numbers.csv --features features.csv --out out",
    "train, label sets": "train sets.csv --features features.csv --out out",
    "evaluate, numbers": "evaluate number_predictions.csv --truth numbers.csv --out out",
    "evaluate, label sets": "evaluate set_predictions.csv --truth sets.csv --out out",
    "review": "review audited --no-browser",
    "review, cleaning": "review cleaned --no-browser",
}
DAWID_SKENE = build_crowdkit_case("DawidSkene", n_iter=20, tol=-np.inf)
CASES = {
    "read_annotations": Case(lk.read_annotations, "votes.csv", VOTES),
    "read_questions": Case(lk.read_questions, "votes.csv", VOTES),
    **{
        f"read_annotations {name}": Case(lk.read_annotations, name, list_shapes(MEDIUM))
        for name in LAYOUT_WRITERS
    },
    "compare_judges": Case(lambda votes: lk.compare_judges(votes, humans=[0, 1, 2]), "votes", VOTES),
    "plan_votes": Case(lambda votes: lk.plan_votes(votes, len(votes) // 10), "votes", VOTES),
    "compare_systems": Case(
        lambda votes, outputs, gold: lk.compare_systems(votes, outputs["system"], outputs["prompt"], gold, 0),
        "votes outputs vote_gold",
        list_shapes(LARGE),
    ),
    "aggregate auto": Case(build_consensus_case("auto"), "votes", VOTES, DAWID_SKENE),
    "aggregate majority": Case(
        build_consensus_case("majority"), "votes", VOTES, build_crowdkit_case("MajorityVote"), LARGE
    ),
    "aggregate dawid-skene": Case(
        build_consensus_case(lk.DawidSkene(max_iter=20, tol=0)), "votes", VOTES, DAWID_SKENE
    ),
    "aggregate classifier": Case(build_consensus_case("classifier"), "votes vote_probabilities", LABELS),
    "aggregate crowdlab": Case(
        build_consensus_case("crowdlab"), "votes vote_probabilities", LABELS, run_cleanlab_crowdlab, SMALL
    ),
    "aggregate_ratings": Case(
        lambda votes: lk.aggregate_ratings(votes).scores, "ratings", list_shapes(LARGE)
    ),
    "aggregate_multilabel": Case(
        lambda votes: lk.aggregate_multilabel(votes).labels, "label_sets", TO_MILLION
    ),
    "aggregate_spans": Case(
        lambda *given: lk.aggregate_spans(*given).regions, "spans.votes spans.vote_texts", TO_MILLION
    ),
    "aggregate_boxes": Case(lambda votes: lk.aggregate_boxes(votes).regions, "boxes.votes", TO_MILLION),
    "aggregate_pairs": Case(lambda votes: lk.aggregate_pairs(votes).scores, "pairs", TO_MILLION),
    "agreement": Case(lk.agreement, "votes", VOTES),
    "krippendorff_alpha": Case(lk.krippendorff_alpha, "votes", VOTES, compute_crowdkit_alpha, MEDIUM),
    "audit": Case(lambda votes: lk.audit(votes).to_html(), "votes", list_shapes(LARGE)),
    "curriculum": Case(lk.curriculum, "consensus", list_shapes(LARGE)),
    "find_label_issues auto": Case(
        lk.find_label_issues, "labels probabilities", LABELS, find_cleanlab_issues, LARGE
    ),
    "find_label_issues prune_by_noise_rate": Case(
        lambda *given: lk.find_label_issues(*given, method="prune_by_noise_rate"),
        "labels probabilities",
        LABELS,
        find_cleanlab_issues,
        LARGE,
    ),
    "apply_policy": Case(lk.apply_policy, "issues", list_shapes(LARGE)),
    "clean": Case(lk.clean, "table", TO_MILLION),
    "clean numbers": Case(lk.clean, "number_table", TO_MILLION),
    "clean label sets": Case(lk.clean, "set_table", TO_MILLION),
    "clean spans, tagger": Case(
        lambda spans, texts: lk.clean(spans, features=texts), "spans.labels spans.texts", TO_MILLION
    ),
    "clean spans": Case(
        lambda spans, texts, predictions: lk.clean(spans, features=texts, pred_probs=predictions),
        "spans.labels spans.texts spans.predictions",
        TO_MILLION,
    ),
    "clean boxes": Case(
        lambda boxes, predictions: lk.clean(boxes, pred_probs=predictions),
        "boxes.labels boxes.predictions",
        TO_MILLION,
    ),
    "refit": Case(refit_cleaning, "cleaning random_gold", TO_MILLION),
    "refit numbers": Case(refit_cleaning, "number_cleaning number_gold", TO_MILLION),
    "refit label sets": Case(refit_cleaning, "set_cleaning set_gold", TO_MILLION),
    "refit spans": Case(refit_cleaning, "spans.cleaning spans.gold", TO_MILLION),
    "refit boxes": Case(refit_cleaning, "boxes.cleaning boxes.gold", TO_MILLION),
    "save spans": Case(lambda cleaning: cleaning.save("out"), "spans.cleaning", TO_MILLION),
    "save boxes": Case(lambda cleaning: cleaning.save("out"), "boxes.cleaning", TO_MILLION),
    "CleanClassifier": Case(
        lambda *given: lk.CleanClassifier(LogisticRegression()).fit(*given),
        "features labels",
        list_shapes(MEDIUM),
        fit_clean_learning,
    ),
    "CrowdTeacherRegressor": Case(
        lambda *given: lk.CrowdTeacherRegressor().fit(*given), "features numbers", TO_MILLION
    ),
    "CrowdTeacher label sets": Case(
        lambda *given: lk.CrowdTeacher().fit(*given), "features sets", TO_MILLION
    ),
    "CrowdTeacher": Case(lambda *given: lk.CrowdTeacher().fit(*given), "features labels", TO_MILLION),
    "evaluate": Case(lk.evaluate, "probabilities labels", LABELS, compute_sklearn_metrics),
    "evaluate numbers": Case(lk.evaluate, "true_numbers numbers", list_shapes(LARGE)),
    "evaluate label sets": Case(lk.evaluate, "set_probabilities sets", TO_MILLION),
    "find_duplicates": Case(lk.find_duplicates, "features", TO_MILLION),
    "find_outliers": Case(lk.find_outliers, "features", list_shapes(MEDIUM)),
    "find_leakage": Case(apply_to_halves(lk.find_leakage), "features", list_shapes(MEDIUM)),
    "value_data": Case(lk.value_data, "features labels", list_shapes(MEDIUM)),
    "split": Case(lk.split, "features", list_shapes(MEDIUM)),
    "compare_samples": Case(apply_to_halves(lk.compare_samples), "features", TO_MILLION),
    "find_shortcuts": Case(lk.find_shortcuts, "features labels", TO_MILLION),
    "find_slices": Case(lk.find_slices, "features errors", list_shapes(LARGE)),
    "lift_slice": Case(
        lambda *given: lk.lift_slice(LogisticRegression(), *given),
        "features labels weak_slice",
        list_shapes(MEDIUM),
    ),
    "learning_curve": Case(lk.learning_curve, "features labels", TO_MILLION),
    "simulate_crowd": Case(lambda truth: lk.simulate_crowd(truth, [0.8] * 50), "truth", list_shapes(LARGE)),
    "add_label_noise": Case(lambda truth: lk.add_label_noise(truth, 0.2), "truth", list_shapes(LARGE)),
    "labelkit audit": Case(None, "audit votes.csv --out out", VOTES),
    "labelkit audit, ratings": Case(None, "audit ratings.csv --kind rating --out out", TO_MILLION),
    "labelkit audit, pairs": Case(None, "audit pairs.csv --out out", TO_MILLION),
    "labelkit audit, tasks": Case(None, "audit votes.csv --tasks 1000 --out out", TO_MILLION),
    "labelkit clean": Case(None, "clean table.csv --out out", TO_MILLION),
    "labelkit train": Case(None, "train labels.csv --features features.csv --out out", TO_MILLION),
    "labelkit predict": Case(None, "predict model features.csv --out out.csv", TO_MILLION),
    "labelkit evaluate": Case(
        None, "evaluate predictions.csv --truth labels.csv --out out", list_shapes(LARGE)
    ),
    "labelkit inspect": Case(None, "inspect votes.csv", VOTES),
    "labelkit curve": Case(None, "curve table.csv", TO_MILLION),
    "labelkit demo": Case(None, "demo --out out", [Shape(1_797)]),
    **{f"labelkit {name}": Case(None, arguments, TO_MILLION) for name, arguments in COMMANDS.items()},
    "labelkit --help": Case(None, "--help", [Shape(0)]),
}
