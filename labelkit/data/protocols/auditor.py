"""What a kind of answer implements for `audit`, `agreement` and `compare_judges`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

from labelkit.core.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
    from pathlib import Path

    import pandas as pd

    from labelkit.charts.specs import Chart
    from labelkit.consensus.agreement.calculator import AgreementCalculator
    from labelkit.consensus.base import Method, VoteSource
    from labelkit.core.partitions import Table
    from labelkit.data.alignment import Features
    from labelkit.data.annotations import Annotations
    from labelkit.data.gold import GoldLabels
    from labelkit.io.output.files import Writer
    from labelkit.report.content import Content
    from labelkit.report.findings.common import Finding
    from labelkit.report.review import ReviewEntries
    from labelkit.report.sections import Section
    from labelkit.systems.scores import ScoredVotes, SystemInputs

type AuditPolicy = Literal["keep", "relabel", "drop"]
type QueueMethod = Literal["gain", "activelab"]


@runtime_checkable
class ConsensusResult(Protocol):
    """The members that the consensus of every kind has."""

    @property
    def labels(self) -> Table:
        """By item, the consensus answer."""

    @property
    def certainty(self) -> Table:
        """By item, the estimated probability that the label is correct."""

    @property
    def annotators(self) -> pd.DataFrame:
        """By annotator: at least votes, quality, quality_low, quality_high, verdict and reason."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings and remarks for the user."""

    @property
    def converged(self) -> bool:
        """Whether the fit converged within its iteration limit."""


class AnnotatorHistory(Protocol):
    """Annotator statistics that a later audit takes as `previous`."""

    def save(self, path: Path, /) -> None:
        """Write `path`, which `Auditor.load_history` reads."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditInputs:
    """The arguments of `audit`, with all files read. Unsupported options have their default values.

    Attributes:
        source: The result of `Auditor.prepare_source`.
        features: A row per item, with text and images embedded if there is an encoder.
        pred_probs: Out-of-fold predictions. They take precedence over `features`.
        previous: An earlier consensus or its history.
    """

    source: VoteSource
    gold: GoldLabels
    features: Features
    pred_probs: Any
    previous: Any
    method: str | Method
    policy: AuditPolicy
    queue: QueueMethod
    classifier: Any
    groups: Any
    seed: int

    @property
    def items(self) -> pd.Index | None:
        """The item ids; None on Dask."""
        return self.source.annotations.items if self.source.is_in_memory else None


class TaskInputs(NamedTuple):
    """The source of an audit's Label Studio tasks.

    Attributes:
        answers: By item, `label` and `certainty`.
        flagged: The flagged items, highest error probability first.
    """

    annotations: Annotations
    answers: pd.DataFrame
    flagged: pd.DataFrame


class TaskControl(NamedTuple):
    """The Label Studio control for an answer. `default_type` applies if the input named no control."""

    classes: Sequence[Hashable]
    is_multilabel: bool = False
    default_type: str | None = None


class TerminalTable(NamedTuple):
    """Rows to print, and a caption in which `{suffix}` stands for the extension of the saved tables."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str


class TerminalText(NamedTuple):
    """The kind-specific output of `labelkit audit`.

    Attributes:
        answer_count: The size of the answer space, such as "3 classes".
        quality_description: A sentence that defines the annotators' `quality`.
    """

    answer_count: str
    quality_description: str
    tables: Sequence[TerminalTable] = ()


class KindReport(ABC):
    """The kind-specific part of an `Audit`. The workflow adds agreement, judges, checks and input notes."""

    consensus: ConsensusResult

    @property
    @abstractmethod
    def tables(self) -> dict[str, Table]:
        """The tables to save, by file stem: at least "items", "curated", "spot_check" and "next_to_check"."""

    @property
    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Keys of summary.json: at least "kind", "items", "gold", "flagged" and "curated"."""

    @property
    @abstractmethod
    def next_to_label(self) -> pd.DataFrame:
        """Items in descending order of the value of one more vote."""

    @property
    @abstractmethod
    def terminal_text(self) -> TerminalText:
        """The kind-specific output of the command."""

    @abstractmethod
    def generate_findings(self) -> Iterator[Finding]:
        """Generate at least one finding. The first is the audit's headline."""

    @abstractmethod
    def generate_sections(self) -> Iterable[Section]:
        """Generate the sections of report.html."""

    @abstractmethod
    def build_review_queue(self, content: Content) -> dict[str, Any]:
        """Build the review queue with `report.review.build_queue`, showing the items' `content`."""

    @abstractmethod
    def get_task_inputs(self) -> TaskInputs:
        """Return the source of the Label Studio tasks."""

    @property
    def labels(self) -> Table:
        """The column "label" of the table "items". Override it if the other `tables` are expensive."""
        return self.tables["items"]["label"]

    @property
    def annotators(self) -> pd.DataFrame:
        """The table of `Audit.annotators`."""
        return self.consensus.annotators

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes in addition to those of `consensus`."""
        return ()

    @property
    def charts(self) -> dict[str, Chart]:
        """The charts of `Audit.plot`, by name."""
        return {}

    @property
    def history(self) -> AnnotatorHistory | None:
        """The statistics to save for a later audit."""
        return None

    @property
    def gold_validator(self) -> Callable[[pd.Series], object] | None:
        """A picklable function that raises `InputError` for gold labels, by item, that parse but cannot be used."""
        return None

    def count_corrected_labels(self) -> int | None:
        """Count the unchecked labels that gold labels changed. Not called if `summary` has the key "progress"."""
        return None

    def build_file_writers(self, content: Content) -> tuple[dict[str, Writer], list[str]]:
        """Return picklable writers of "curated" in the kind's own formats, by file name, and notes on omissions."""
        return {}, []

    def extend_content(self, content: Content) -> Content:
        """Return `content` with what the kind adds to each item of the review, including the spot check's."""
        return content

    def build_review_entries(self, items: pd.Index, content: Content) -> ReviewEntries:
        """Build an entry for each known one of `items`, in order. Required for gold labels and a finding's `items`."""
        raise NotImplementedError

    def get_check_inputs(self) -> tuple[pd.Series, pd.Series] | None:
        """Return labels and dissent by item for the duplicate, outlier and slice checks, or None to skip them."""
        return None


class Auditor(ABC):
    """Audits the answers of one kind. It imports its model on first use, since `agreement` needs none.

    Attributes:
        supported_options: Those of "features", "encoder", "pred_probs", "previous", "method", "queue",
            "classifier" and "groups" that `run_audit` uses. `audit` rejects the others, except that it shows
            unsupported features in the review. With "texts", it passes the features on exactly as they were written.
        rejects_unusable_features: Whether features on which no model can be fitted, such as images without an
            encoder, raise `InputError`. Otherwise they are only shown in the review.
        agreement_calculator: The class that computes the kind's agreement coefficients.
    """

    supported_options: frozenset[str] = frozenset()
    rejects_unusable_features: bool = False
    agreement_calculator: type[AgreementCalculator]

    @abstractmethod
    def aggregate_annotations(self, source: VoteSource, gold: GoldLabels, **options: Any) -> ConsensusResult:
        """Fit the kind's model to `source` and `gold`. `options` are keyword arguments of that model."""

    @abstractmethod
    def run_audit(self, inputs: AuditInputs) -> KindReport:
        """Aggregate `inputs.source`, flag items and apply `inputs.policy`."""

    def prepare_source(self, source: VoteSource) -> VoteSource:
        """Return `source` with the items to which agreement, features and `run_audit` refer."""
        return source

    def load_history(self, path: Path) -> AnnotatorHistory:
        """Read a saved `KindReport.history` from `path`. Required if "previous" is supported."""
        raise NotImplementedError

    def describe_task_control(self, annotations: Annotations) -> TaskControl:
        """Describe the Label Studio control that collects more answers like `annotations`."""
        return TaskControl(list(annotations.classes))

    def score_votes(self, inputs: SystemInputs) -> ScoredVotes:
        """Convert the votes and gold labels to the scores by which `compare_systems` compares systems."""
        raise InputError(f"labelkit cannot compare systems on answers of kind={inputs.annotations.kind!r}.")

    def has_own_systems(self, annotations: Annotations) -> bool:
        """Return whether `annotations` name systems that an audit compares without the option `systems`."""
        return False

    def suggest_other_kind(self, annotations: Annotations) -> Iterable[str]:
        """Return notes if `annotations`, whose kind was inferred, may be of another kind."""
        return ()
