"""A kind that is defined only in this file works in every workflow. Its answers are words, ignoring case."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.cleaning.policies import apply_policy
from labelkit.cli.summaries import print_audit
from labelkit.confident.flags import ErrorEstimate, FlaggedPartition, Flags
from labelkit.consensus.agreement.calculator import AgreementCalculator
from labelkit.core.partitions import InMemoryPartitions
from labelkit.data.codes import encode_values
from labelkit.data.kinds import CodedLabels
from labelkit.data.labels import build_labels
from labelkit.data.protocols.auditor import Auditor, KindReport, TaskInputs, TerminalText
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.data.protocols.target import PredictionScores, TargetReport
from labelkit.data.registry import Kind, register_kind
from labelkit.report import review
from labelkit.report.findings.common import Finding
from labelkit.workflows.inspect import inspect_files
from labelkit.workflows.predict import write_predictions
from labelkit.workflows.train import train_model

VOTES = pd.DataFrame(
    {
        "item": np.arange(20).repeat(3),
        "annotator": ["ann", "bob", "cy"] * 20,
        "label": ["Oak", "OAK", "elm", "elm", "Elm", "ELM"] * 10,
    }
)
LABELS = ["oak", "elm"] * 10


class WordCodec(AnswerCodec):
    def encode_values(self, answers):
        return CodedLabels(*encode_values(answers.cells.str.lower(), "label"))


@dataclass
class WordConsensus:
    labels: pd.Series
    certainty: pd.Series
    annotators: pd.DataFrame
    notes = ()
    converged = True


@dataclass
class WordReport(KindReport):
    consensus: WordConsensus
    annotations: lk.Annotations

    terminal_text = TerminalText("words", "Quality is not estimated.")

    @property
    def tables(self):
        items = pd.DataFrame({"label": self.consensus.labels, "certainty": self.consensus.certainty})
        return {"items": items, "curated": items, "spot_check": items[:0].assign(draw=0)}

    @property
    def summary(self):
        item_count = len(self.consensus.labels)
        return {"kind": "word", "items": item_count, "curated": item_count, "gold": 0, "flagged": 0}

    @property
    def next_to_label(self):
        return self.tables["items"].sort_values("certainty")

    def generate_findings(self):
        yield Finding("Each item has its most frequent word.", "Review the least certain.", "review")

    def generate_sections(self):
        return []

    def build_review_queue(self, content):
        return review.build_queue([], self.annotations.classes)

    def get_task_inputs(self):
        return TaskInputs(self.annotations, self.tables["items"], self.tables["items"][:0])


class WordAuditor(Auditor):
    agreement_calculator = AgreementCalculator

    def aggregate_annotations(self, source, gold):
        votes = source.annotations.to_frame()
        proportions = pd.crosstab(votes["item"], votes["label"], normalize="index")
        annotators = votes.groupby("annotator").size().to_frame("votes")
        annotators = annotators.assign(
            quality=np.nan, quality_low=np.nan, quality_high=np.nan, verdict="unknown", reason=""
        )
        return WordConsensus(proportions.idxmax(axis=1), proportions.max(axis=1), annotators)

    def run_audit(self, inputs):
        return WordReport(self.aggregate_annotations(inputs.source, inputs.gold), inputs.source.annotations)


class WordTarget:
    """Flags the words that occur once."""

    def clean_labels(self, inputs, policy):
        given = build_labels(inputs.labels.str.lower())
        flagged = np.bincount(given.codes)[given.codes] == 1
        estimate = ErrorEstimate(1.0 * flagged, given.codes, 0.0 * flagged, flagged)
        partition = FlaggedPartition(given, estimate, gold=np.full(len(flagged), -1))
        flags = Flags(given.classes, flagged.sum(), InMemoryPartitions([partition]))
        return flags, apply_policy(flags, policy)

    def score_predictions(self, predictions, truth, features, seed):
        errors = predictions.str.lower() != truth.str.lower()
        metrics = pd.DataFrame({"value": 1 - errors.mean(), "low": np.nan, "high": np.nan}, ["accuracy"])
        return PredictionScores(metrics=metrics, errors=errors)

    def build_cleaning_report(self, *results):
        return TargetReport()

    build_evaluation_report = build_cleaning_report


class WordTrainer:
    """Predicts in upper case, which distinguishes its output from that of other trainers."""

    @property
    def model_type(self):
        return lk.CrowdTeacher

    def read_labels(self, path, **options):
        return pd.read_csv(path, index_col="item")

    def build_targets(self, table, path):
        return table.dropna(subset="label"), []

    def predict_table(self, model, features):
        return pd.DataFrame({"label": [word.upper() for word in model.predict(features)]}, features.index)


@pytest.fixture(autouse=True)
def _register_word_kind():
    kind = Kind(
        name="word",
        description="a word",
        load_codec=WordCodec,
        load_auditor=WordAuditor,
        load_target=WordTarget,
        load_trainer=WordTrainer,
    )
    with register_kind(kind):
        yield


@pytest.fixture
def votes_path(tmp_path):
    VOTES.to_csv(tmp_path / "votes.csv", index=False)
    return tmp_path / "votes.csv"


def test_read_and_inspect_use_codec(votes_path):
    annotations = lk.read_annotations(votes_path, kind="word")
    assert (annotations.kind, list(annotations.classes)) == ("word", ["elm", "oak"])
    (preview,) = inspect_files(votes_path, kind="word").values()
    assert preview.kind == "word"


def test_audit_saves_and_prints_report(votes_path, tmp_path, capsys):
    audit = lk.audit(votes_path, kind="word", humans=["ann", "bob"])
    audit.save(tmp_path / "out", tasks=5)
    print_audit(audit, tmp_path / "out", "csv", "csv")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["kind"], summary["votes"]) == ("word", 60)
    assert summary["agreement"]["raw_agreement"]["value"] == pytest.approx(2 / 3)
    assert pd.read_csv(tmp_path / "out" / "curated.csv")["label"].tolist() == LABELS
    assert "most frequent word" in (tmp_path / "out" / "report.html").read_text()
    assert "60 votes, 20 items, 3 annotators, words" in capsys.readouterr().out
    assert len(audit.tasks("next", 5)) == 5


def test_audit_rejects_unsupported_option_and_only_displays_features():
    with pytest.raises(lk.InputError, match="kind='word' does not support 'previous'"):
        lk.audit(VOTES, kind="word", previous="earlier")
    audit = lk.audit(VOTES, pd.DataFrame({"height": np.arange(20.0)}), kind="word")
    assert "shown in the review" in audit.notes[-1]


def test_clean_uses_target_adapter(tmp_path):
    table = pd.DataFrame({"height": np.arange(21.0), "label": [*LABELS, "okk"]})
    cleaning = lk.clean(table, kind="word", policy="reweight")
    cleaning.save(tmp_path)
    assert cleaning.issues.ranked.index.tolist() == [20]


def test_evaluate_uses_target_adapter(tmp_path):
    evaluation = lk.evaluate(pd.Series(["OAK", "oak"]), pd.Series(["oak", "elm"]), kind="word")
    evaluation.save(tmp_path)
    assert evaluation.metrics.loc["accuracy", "value"] == 0.5


def test_train_and_predict_use_trainer(tmp_path):
    pytest.importorskip("torch")
    features_path, model_path = tmp_path / "features.csv", tmp_path / "model"
    pd.DataFrame({"item": range(20), "height": np.arange(20) % 2 + np.linspace(0, 0.1, 20)}).to_csv(
        features_path, index=False
    )
    lk.audit(VOTES, kind="word").save(tmp_path / "out")
    train_model(tmp_path / "out" / "curated.csv", features_path, model_path, epochs=1)
    predictions, _ = write_predictions(model_path, features_path, tmp_path / "predictions.csv")
    assert len(predictions) == 20
    assert set(predictions["label"]) <= {"OAK", "ELM"}
