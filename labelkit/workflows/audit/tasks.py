"""The Label Studio tasks of an audit."""

from dataclasses import replace

import pandas as pd

from labelkit.data.annotations import Annotations
from labelkit.data.forms import Form
from labelkit.data.registry import get_kind
from labelkit.io.exports.label_studio.reader import NAME
from labelkit.report.content import Content
from labelkit.workflows.tasks import TaskExporter


def build_audit_task_exporter(
    annotations: Annotations, content: Content, answers: pd.DataFrame, lists: dict[str, pd.DataFrame]
) -> TaskExporter:
    """Build an exporter whose tasks have the form of `annotations` and show `content`.

    `answers` and `lists` are as in `TaskExporter`.
    """
    form = annotations._form or Form(user_prefix=NAME)
    control = get_kind(annotations.kind).auditor.describe_task_control(annotations)
    tables = [
        table.drop(columns=[form.name], errors="ignore") for table in content.drop_label_columns().tables
    ]
    if form.target is not None and annotations.content is not None:
        tables = [annotations.content]  # the original project displays only the exported data
    elif annotations.compared is not None:
        tables.insert(0, annotations.compared)
    return TaskExporter(
        lists,
        answers,
        tables,
        replace(form, control=form.control or control.default_type),
        control.classes,
        is_multilabel=control.is_multilabel,
        hidden_keys=content.label_columns,
    )
