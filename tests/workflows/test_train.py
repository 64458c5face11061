import pytest

import labelkit as lk
from labelkit.workflows.train import train_model

COCO = (
    '{"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "cat"}], '
    '"annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}]}'
)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("boxes.csv", "item,x,y,width,height,label\n1,0,0,5,5,cat\n1,9,9,5,5,dog\n", "curated.coco.json"),
        ("coco.json", COCO, "curated.coco.json"),
        ("tags.conll", "Ann B-PER\nleft O\n", "curated.conll"),
    ],
)
def test_train_names_exported_files_for_regions_without_features(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    with pytest.raises(lk.InputError, match=expected):
        train_model(tmp_path / name, None, tmp_path / "model")
