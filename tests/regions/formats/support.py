import json

import pandas as pd

import labelkit as lk


def write_files(directory, files):
    """Write each of `files` by relative name: bytes, text, JSON Lines for .jsonl, or else JSON."""
    for name, contents in files.items():
        if not isinstance(contents, str | bytes):
            records = contents if name.endswith(".jsonl") else [contents]
            contents = "".join(json.dumps(record) + "\n" for record in records)
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return directory


def list_rows(table):
    """Return the rows of a `RegionTable` as tuples, with None for missing values and rounded numbers."""
    rows = table.regions.astype(object).itertuples(index=False)
    return [
        tuple(None if pd.isna(cell) else round(cell, 4) if isinstance(cell, float) else cell for cell in row)
        for row in rows
    ]


def read_answers(paths, **options):
    """Return the votes, and by item and annotator each answer as a list of tuples."""
    annotations = lk.read_annotations(paths, **options)
    votes = annotations.votes
    answers = {
        (annotations.items[item], annotations.annotators[annotator]): [
            tuple(round(value, 4) if isinstance(value, float) else value for value in region.values())
            for region in json.loads(annotations.classes[label])
        ]
        for item, annotator, label in zip(votes.item, votes.annotator, votes.label, strict=True)
    }
    return annotations, answers


def build_task(task_id, data, *results, **fields):
    """Build a Label Studio task with an annotation per list in `results`, by the users 1, 2 and so on."""
    annotations = [
        {"completed_by": user, "result": each, **fields} for user, each in enumerate(results, start=1)
    ]
    return {"id": task_id, "data": data, "annotations": annotations}


def save_outputs(formats, table, directory, *arguments):
    writers, notes = formats.build_writers(table, "curated", *arguments)
    for name, write in writers.items():
        write(directory / name)
    return sorted(writers), notes
