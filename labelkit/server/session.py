"""A review of one output directory: the decision log, each question's state, and the refits that follow the log."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import Concatenate

from labelkit.core.errors import InputError, MissingExtraError
from labelkit.io.output.decision_log import Decision, DecisionLog
from labelkit.io.output.staging import DECISION_LOG_FILE
from labelkit.server.fitting import Fitter, call_fitter
from labelkit.server.review import QuestionReview
from labelkit.server.snapshot import Entry, Snapshot
from labelkit.server.worker import lower_priority, start_worker
from labelkit.workflows.decisions import Decisions
from labelkit.workflows.run_record import RUN_FILE, RunRecord, get_file_state

POLL_INTERVAL_SECONDS = 0.2
POLLS_PER_INPUT_CHECK = 5

logger = logging.getLogger(__name__)


class ReviewSession:
    """All methods run on the event loop's thread, so a decision is validated and appended without a lock.

    Attributes:
        reviews: By the directory of the question's page.
        pages: The HTML documents by directory.
        images: The only files that are served, by id.
        fit_count: The number of fits so far, by which a page detects a new queue.
    """

    def __init__(self, directory: Path, executor: ProcessPoolExecutor) -> None:
        self.directory = directory.resolve()
        self.log = DecisionLog(self.directory / DECISION_LOG_FILE)
        self.log.create_file()  # `swap_files` preserves concurrent appends only to a log that already exists
        self.reviews: dict[str, QuestionReview] = {}
        self.pages: dict[str, str] = {}
        self.images: dict[str, Path] = {}
        self.fit_count = 0
        self._fit_problems: list[str] = []
        self._save_problems: list[str] = []
        self._initial_input_states = self._get_input_states()
        self._executor = executor
        self._fitted_revision = self._saved_revision = -1

    @property
    def problems(self) -> list[str]:
        """Why the outputs do not reflect the decisions; empty if they do."""
        return self._fit_problems or self._save_problems

    @property
    def is_refitting(self) -> bool:
        """Whether a refit for the latest decisions is due or running."""
        return self._saved_revision != self.log.revision

    async def fit_decisions(self) -> None:
        """Fit with the current decisions, and serve the result. Raise `InputError` if the run cannot be repeated."""
        revision = self.log.revision
        self._apply_snapshot(await self._call_worker(Fitter.fit_decisions, Decisions.from_log(self.log)))
        self._fitted_revision = revision

    async def update_outputs(self) -> None:
        """Refit if the decisions have changed, and save the result. A failure is recorded in `problems`."""
        revision = self.log.revision
        if self._fitted_revision != revision and (problems := await _catch_problems(self.fit_decisions())):
            self._fit_problems, self._fitted_revision = problems, revision
        self._save_problems = await _catch_problems(self._call_worker(Fitter.save_result))
        self._saved_revision = revision

    async def follow_changes(self) -> None:
        """Call `update_outputs` whenever the log, an input or the recorded run changes, until cancelled."""
        input_states, record_state = self._initial_input_states, None
        for poll_count in itertools.count():
            with suppress(InputError):  # the next request reports it
                self.log.refresh()
            is_input_poll = poll_count % POLLS_PER_INPUT_CHECK == 0
            if is_input_poll and (states := await asyncio.to_thread(self._get_input_states)) != input_states:
                input_states, self._fitted_revision, self._saved_revision = states, -1, -1
            # A rerun may save a result that lacks the decisions made since it started.
            previous_state, record_state = record_state, get_file_state(self.directory / RUN_FILE)
            if self.is_refitting or record_state != previous_state or (self._save_problems and is_input_poll):
                await self.update_outputs()
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    def save_decision(
        self, review: QuestionReview, item: str, label: str | None, *, is_draw: bool
    ) -> Decision:
        """Append a decision to the log. The arguments are those of `QuestionReview.build_decision`."""
        self.log.refresh()
        decision = review.build_decision(item, label, is_draw=is_draw)
        self.log.append_decision(decision)
        return decision

    async def load_entries(self, review: QuestionReview, items: list[str]) -> list[Entry]:
        """Return the entries of the known ones of `items`. Those not yet built wait for the worker."""
        entries = {item: review.entries[item] for item in items if item in review.entries}
        if missing := [
            item for item in items if item not in entries and item in review.answer_space.row_hashes
        ]:
            built, images = await self._call_worker(Fitter.build_entries, review.name, missing)
            self.images |= images
            entries |= {entry["cell"]: entry for entry in built}
        return [entries[item] for item in items if item in entries]

    def stop_worker(self) -> None:
        """Kill the worker. An interrupted save leaves the outputs whole."""
        self._executor.kill_workers()

    def _apply_snapshot(self, snapshot: Snapshot) -> None:
        reviews = {}
        for name, question in snapshot.questions.items():
            if question.answer_space is None:
                reviews[question.directory] = self.reviews[question.directory]
                reviews[question.directory].apply_snapshot(question)
            else:
                reviews[question.directory] = QuestionReview(name, self.log, question)
        self.reviews, self.pages, self._fit_problems = reviews, snapshot.pages, snapshot.problems
        self.images |= snapshot.images
        self.fit_count += 1

    def _get_input_states(self) -> object:
        """Return a value that changes if another run replaces the result or an input file is written."""
        record = RunRecord.from_directory(self.directory)
        if record is None:
            return None
        paths = record.list_input_paths(self.directory)
        return record.get_call(), [get_file_state(path) for path in paths]

    async def _call_worker[**Parameters, Value](
        self,
        method: Callable[Concatenate[Fitter, Parameters], Value],
        *arguments: Parameters.args,
        **_: Parameters.kwargs,
    ) -> Value:
        try:
            future = self._executor.submit(call_fitter, self.directory, method, *arguments)
            value: Value = await asyncio.wrap_future(future)
        except BrokenProcessPool:  # for example, the system ran out of memory
            self._executor = start_worker()
            self._executor.submit(lower_priority)
            raise
        return value


async def _catch_problems(operation: Awaitable[None]) -> list[str]:
    """Await `operation`, and return a message if it fails. The review goes on, since saving needs no fit."""
    try:
        await operation
    except (InputError, MissingExtraError) as error:
        return [f"The decisions are saved, but the outputs are not up to date. {error}"]
    except Exception as error:
        logger.exception("The refit failed.")
        return [f"The decisions are saved, but the refit failed: {error!r}"]
    return []
