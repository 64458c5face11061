import numpy as np
import pandas as pd
import pytest
from PIL import Image

import labelkit as lk
from labelkit.io.formats.image_directories import read_class_directories, read_image_directory
from labelkit.io.formats.images import find_image, read_image


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def test_class_directories_skip_hidden_files_non_images_and_link_cycles(tmp_path):
    create_files(
        tmp_path, "cat/a.JPG", "cat/2024/b.png", "dog/a.jpg", "dog/notes.txt", "dog/._a.jpg", "loose.png"
    )
    create_files(tmp_path, ".git/x.png", "__MACOSX/cat/a.jpg")
    (tmp_path / "cat/again").symlink_to(tmp_path)
    table = read_class_directories(tmp_path, exact_labels=False)
    assert table.labels.to_dict() == {"cat/2024/b.png": "cat", "cat/a.JPG": "cat", "dog/a.jpg": "dog"}
    assert "'dog/notes.txt'" in table.notes[1]
    assert "'loose.png'" in table.notes[2]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/cat/a.png", "train/dog/b.png", "test/cat/c.png"], "either level"),
        (["a.png", "cat/b.png"], "at least two"),
        (["cat/a.txt"], "no images"),
    ],
)
def test_class_directories_raise_when_layout_is_invalid(names, message, tmp_path):
    with pytest.raises(lk.InputError, match=message):
        read_class_directories(create_files(tmp_path, *names), exact_labels=False)


@pytest.mark.parametrize("ids", [["x/1.png", "2.png"], ["1.png", "2.png"], [1, 2]])
def test_image_directory_matches_ids_by_path_name_or_stem(ids, tmp_path):
    frame = read_image_directory(create_files(tmp_path, "x/1.png", "2.png"), pd.Index(ids)).frame
    assert frame.loc[ids, "image"].tolist() == ["x/1.png", "2.png"]


def test_find_image_falls_back_to_file_name_only_for_urls_and_absolute_paths(tmp_path):
    create_files(tmp_path, "a.png", "cat/b.png")
    for cell in ["/data/upload/3/a.png", "s3://bucket/a.png?signature=x.y", "a.png"]:
        assert find_image(cell, [tmp_path]) == tmp_path / "a.png"
    assert find_image("cat\\b.png", [tmp_path]) == tmp_path / "cat/b.png"
    assert find_image("dog/a.png", [tmp_path]) is None


def test_read_image_handles_bit_depth_transparency_and_orientation(tmp_path):
    Image.fromarray(np.array([[1_000, 2_000, 3_000]], np.uint16)).save(tmp_path / "scan.png")
    assert np.asarray(read_image(tmp_path / "scan.png", 8))[0, :, 0].tolist() == [0, 127, 255]
    Image.new("RGBA", (2, 2)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png", 8).getpixel((0, 0)) == (255, 255, 255)
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (400, 200)).save(tmp_path / "turned.jpg", exif=exif)
    assert read_image(tmp_path / "turned.jpg", 50).size == (50, 100)
