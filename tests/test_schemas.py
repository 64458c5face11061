from pathlib import Path

import pandas as pd
import pytest
from pandera.errors import SchemaError

import labelkit as lk
from labelkit import schemas
from tests.support import build_long_table

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "format-1"
OUTPUT_TABLE_NAMES = ["items", "curated", "annotators"]


@pytest.mark.parametrize("table_format", ["csv", "parquet"])
@pytest.mark.parametrize("crowd", ["many", "single"])
def test_audit_tables_and_files_match_schemas(tmp_path, blob_votes, table_format, crowd):
    result = lk.audit(blob_votes if crowd == "many" else blob_votes[blob_votes["annotator"] == 0])
    result.save(tmp_path, table_format)
    for name in OUTPUT_TABLE_NAMES:
        schema, saved_table = (
            getattr(schemas, name),
            getattr(pd, f"read_{table_format}")(tmp_path / f"{name}.{table_format}"),
        )
        assert (
            set(schema.validate(saved_table))
            == set(schema.validate(getattr(result, name)))
            == set(schema.columns)
        )


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("items", "item", "i01"),
        ("items", "votes", 0),
        ("items", "certainty", 1.5),
        ("curated", "certainty", -0.1),
        ("curated", "item", None),
        ("annotators", "verdict", "fine"),
        ("annotators", "quality_low", 2),
    ],
)
def test_schema_accepts_stored_file_and_rejects_invalid_cell(name, column, value):
    schema = getattr(schemas, name)
    table = schema.validate(pd.read_csv(FIXTURE_DIRECTORY / "audit" / f"{name}.csv"))
    table.loc[0, column] = value
    with pytest.raises(SchemaError):
        schema.validate(table)


@pytest.mark.parametrize("row", [(None, "bob", "elm"), ("b", None, "elm")])
def test_schema_and_from_long_reject_the_same_votes(row):
    valid_rows = [("a", "ann", "oak"), (None, None, None), ("b", None, " ")]
    assert len(lk.Annotations.from_long(schemas.votes.validate(build_long_table(*valid_rows)))) == 1
    with pytest.raises(SchemaError):
        schemas.votes.validate(build_long_table(*valid_rows, row))
    with pytest.raises(lk.InputError, match=r"is empty on 1 row: 3\. Fill it in"):
        lk.Annotations.from_long(build_long_table(*valid_rows, row))


def test_gold_allows_duplicates_but_rejects_conflicts(blob_votes):
    gold = pd.DataFrame({"item": "item-001", "label": ["ant", "ant", None, "bee"]})
    assert lk.aggregate(blob_votes, gold=schemas.gold.validate(gold[:3])).labels["item-001"] == "ant"
    with pytest.raises(SchemaError):
        schemas.gold.validate(gold)
    with pytest.raises(lk.InputError, match="on 1 item: 'item-001'"):
        lk.aggregate(blob_votes, gold=gold)


@pytest.mark.parametrize("value", [90, "high"])
def test_invalid_certainty_is_rejected_with_item_id(blobs, value):
    features, truth = blobs
    curated = truth.to_frame("label").assign(certainty=[None, value, *[0.9] * 298])
    for call in (lambda: lk.evaluate(truth, curated), lambda: lk.CrowdTeacher().fit(features, curated)):
        with pytest.raises(lk.InputError, match="not a number from 0 to 1 on 1 item: 'item-001'"):
            call()
