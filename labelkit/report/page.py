"""The report as one HTML file with inline styles, script and data.

The scripts in static/ and each kind's editor.js are concatenated into one module, whose entry point is bindings.js.
`report.review` writes the data of the review.
"""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from labelkit.charts.specs import truncate_end, truncate_middle
from labelkit.data.registry import DEFAULT_KIND, KINDS_PACKAGE, get_kinds
from labelkit.report.evaluation import format_quantity
from labelkit.report.findings.common import Finding
from labelkit.report.review import serialize_json
from labelkit.report.sections import Section

REPORT_FILE = "report.html"
MAX_NOTES = 50
MAX_FILE_STEM_CHARACTERS = 60
MAX_HASHED_ROWS = 10_000
STYLES = ("page.css", "charts.css", "review.css", "regions.css")
SCRIPTS = ("dom.js", "links.js", "annotator-table.js")
EDITOR_SCRIPTS = ("item-view.js", "editor.js", "region-editor.js")
REVIEW_SCRIPTS = ("store.js", "item-lists.js", "list-view.js", "status-view.js", "desk.js", "bindings.js")


@dataclass(frozen=True, eq=False)
class Page:
    """A report.

    Attributes:
        sources: The input files, of which only the names are shown.
        sizes: Counts for the heading, by name.
        queue: The review queue, if the result has one.
        data_id: From `compute_data_id`. Reports with the same id and `question` share their stored decisions.
        question: The question's name, if the report is one of several below an overview.
        rerun_command: The command that runs again with the downloaded decisions, if it is known.
        review_command: The `labelkit review` command for this result, if it is known.
    """

    title: str
    sources: Sequence[Path]
    sizes: Mapping[str, int]
    findings: Sequence[Finding]
    sections: Sequence[Section]
    notes: Sequence[str]
    queue: dict[str, Any] | None = None
    data_id: str = ""
    question: str | None = None
    rerun_command: str | None = None
    review_command: str | None = None

    def render_html(self, *, is_live: bool = False) -> str:
        """Render the complete HTML document. If `is_live`, it saves decisions to the server that serves it."""
        queue = self.queue or {}
        has_spot_check = bool(queue.get("spotCheck"))
        has_queue = bool(queue) and (
            is_live or has_spot_check or bool(queue["items"] or queue["previousGold"])
        )
        script = _read_static_files(SCRIPTS)
        if has_queue:
            *review_scripts, entry_point = REVIEW_SCRIPTS
            review_scripts += ["http-store.js" if is_live else "local-store.js", entry_point]
            script = "\n".join([script, _read_editor_scripts(), _read_static_files(review_scripts)])
        anchors = {section.name for section in self.sections} | {"input"}
        anchors |= {
            name for name, exists in [("review", has_queue), ("spot-check", has_spot_check)] if exists
        }
        notes = list(dict.fromkeys(map(self._strip_directories, self.notes)))
        return (
            _get_template_environment()
            .get_template("page.html")
            .render(
                page=self,
                is_live=is_live,
                decisions_file_name=format_decisions_file_name(self.question),
                sources=list(dict.fromkeys(path.name for path in self.sources)),
                notes=notes[:MAX_NOTES],
                note_count=len(notes),
                anchors=anchors,
                queue=serialize_json(self.queue) if has_queue else "",
                styles=_read_static_files(STYLES),
                script=script,
                script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
                version=version("labelkit"),
            )
        )

    def write_html(self, path: Path) -> None:
        """Write the HTML document to `path` as UTF-8."""
        path.write_text(self.render_html(), encoding="utf-8", errors="replace", newline="\n")

    def render_iframe(self) -> str:
        """Render the document in an iframe, which isolates its styles from a notebook's."""
        style = "width:100%;height:46rem;border:1px solid #8884;border-radius:8px"
        return f'<iframe title="{escape(self.title)}" style="{style}" srcdoc="{escape(self.render_html())}"></iframe>'

    def _strip_directories(self, note: str) -> str:
        for path in self.sources:
            note = note.replace(str(path), path.name)
        return note


def format_decisions_file_name(question: str | None) -> str:
    """Return the name under which the page of `question` downloads its decisions."""
    if question is None:
        return "decisions.csv"
    stem = re.sub(r"\W+", "-", question).strip("-")[:MAX_FILE_STEM_CHARACTERS]
    if stem != question or not stem.islower():  # another question may have the same stem
        stem += f"-{hashlib.sha256(question.encode(errors='replace')).hexdigest()[:4]}"
    return f"decisions-{stem}.csv"


def compute_data_id(*columns: pd.Series) -> str:
    """Hash the lengths of `columns`, and the ids and values of up to `MAX_HASHED_ROWS` evenly spaced rows."""
    samples = [
        (len(column), list(column.iloc[:: len(column) // MAX_HASHED_ROWS + 1].items())) for column in columns
    ]
    return hashlib.sha256(repr(samples).encode(errors="replace")).hexdigest()[:24]


def _read_static_files(names: Sequence[str]) -> str:
    return "\n".join((files("labelkit.report") / "static" / name).read_text("utf-8") for name in names)


def _read_editor_scripts() -> str:
    """Concatenate the base editor and each kind's editor.js, the default kind's first so that others can extend it."""
    paths = [
        files(KINDS_PACKAGE) / name / "editor.js" for name in dict.fromkeys([DEFAULT_KIND, *get_kinds()])
    ]
    scripts = [path.read_text("utf-8") for path in paths if path.is_file()]
    return "\n".join([_read_static_files(EDITOR_SCRIPTS), *scripts])


@cache
def _get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("labelkit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # optimization costs more than it saves in a single render
    )
    environment.filters |= {
        "truncate_end": truncate_end,
        "truncate_middle": truncate_middle,
        "split_name": re.compile("(?<=[_/])(?=.)").split,
        "count": "{:,.0f}".format,
        "percent": "{:.0%}".format,
        "quantity": format_quantity,
        "position": "{:.1%}".format,
        "type_name": lambda value: re.sub("(?<=.)(?=[A-Z])", "_", type(value).__name__).lower(),
    }
    return environment
