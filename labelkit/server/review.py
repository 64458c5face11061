"""The state of one question's review: the latest fit, the decisions, and which of them are random draws."""

from typing import Any

from labelkit.core.errors import InputError
from labelkit.io.output.decision_log import SKIPPED, Decision, DecisionLog
from labelkit.server.snapshot import AnswerSpace, Entry, GoldRow, QuestionSnapshot


class QuestionReview:
    """Combines the log with the latest fit, which may lag behind it.

    Attributes:
        entries: By item cell, those of the queue and of the decided items.
        error_rate_history: The verified error rate for each size of the random sample so far.
    """

    def __init__(self, name: str, log: DecisionLog, snapshot: QuestionSnapshot) -> None:
        assert snapshot.answer_space is not None
        self.name, self._log, self.snapshot = name, log, snapshot
        self.answer_space: AnswerSpace = snapshot.answer_space
        self.entries: dict[str, Entry] = {}
        self.error_rate_history: list[dict[str, Any]] = []
        self.apply_snapshot(snapshot)

    def apply_snapshot(self, snapshot: QuestionSnapshot) -> None:
        """Continue from a newer fit."""
        if snapshot.queue["classes"] != self.snapshot.queue["classes"]:
            self.entries = {}  # they hold class indices
        self.snapshot = snapshot
        decisions = self.get_decisions()
        self.entries = {item: entry for item, entry in self.entries.items() if item in decisions} | {
            entry["cell"]: entry for entry in [*snapshot.decided_entries, *snapshot.queue["items"]]
        }
        check_count = snapshot.figures["randomCheckCount"]
        history = [point for point in self.error_rate_history if point["checkCount"] < check_count]
        if error_rate := snapshot.figures["errorRate"]:
            history.append({"checkCount": check_count, **error_rate})
        self.error_rate_history = history

    def get_decisions(self) -> dict[str, GoldRow]:
        """Return the gold labels of the input files and then the log's decisions, oldest first."""
        logged = {
            each.item: GoldRow(each.label, each.draw)
            for each in self._log.decisions.values()
            if each.question == self.name and each.label is not None
        }
        return {item: row for item, row in self.snapshot.input_gold.items() if item not in logged} | logged

    def build_decision(self, item: str, label: str | None, *, is_draw: bool) -> Decision:
        """Validate a decision, and assign its draw number so that the sample stays a prefix of the random order.

        Args:
            item: The item's cell.
            label: The label's cell; `SKIPPED`; or None to delete the item's decision.
            is_draw: Whether the page showed the item as a random draw. Out of turn, it counts as selected.
        """
        if item not in self.answer_space.row_hashes:
            raise InputError(f"The result has no item {item!r}.")
        if label:
            self.answer_space.validate_label(item, label)
        decisions = self.get_decisions()
        if label is None and item in self.snapshot.input_gold:
            raise InputError(
                f"The label of item {item!r} is from a gold file. Change it here, or delete it there."
            )
        draw = self._assign_draw(item, decisions, is_draw=is_draw)
        if label is None and item in decisions and draw is not None:
            # Deleting a draw from within the sample would select the sample by its outcome.
            is_last = all((row.draw or 0) <= draw for row in decisions.values())
            label = None if is_last else SKIPPED
        elif label == SKIPPED and draw is None:
            raise InputError(f"Item {item!r} is not the next random draw, so it cannot be skipped.")
        return Decision(
            self.name, item, label, None if label is None else draw, self.answer_space.row_hashes[item]
        )

    def search_decisions(self, query: str) -> list[str]:
        """Return the decided items whose id, label or content contains `query`, ignoring case."""
        query = query.casefold()

        def list_texts(item: str, row: GoldRow) -> list[str]:
            entry = self.entries.get(item, {})
            return [item, row.label, *(text for key in ("texts", "values") for _, text in entry.get(key, ()))]

        return [
            item
            for item, row in self.get_decisions().items()
            if any(query in text.casefold() for text in list_texts(item, row))
        ]

    def _assign_draw(self, item: str, decisions: dict[str, GoldRow], *, is_draw: bool) -> int | None:
        if item in decisions:
            return decisions[item].draw
        next_item = next((each for each in self.snapshot.random_order if each not in decisions), None)
        # Once the next draw has been shown as one, deciding it elsewhere must not take it out of the sample.
        if item != next_item or not (is_draw or "draw" in self.entries.get(item, ())):
            return None
        last_draw = max((row.draw or 0 for row in decisions.values()), default=0)
        return max(last_draw + 1, self.snapshot.next_draw)
