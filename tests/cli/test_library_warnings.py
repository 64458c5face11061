import sys
import warnings

from PIL import Image

from labelkit.cli.terminal import report_progress_and_errors
from labelkit.io.formats.images import read_image


def test_command_suppresses_library_warnings(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "warnoptions", [])
    path = tmp_path / "corrupt-exif.jpg"
    Image.new("RGB", (8, 8)).save(path, exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0\x12\x01")
    with warnings.catch_warnings(record=True, action="always") as caught:
        with report_progress_and_errors("Reading"):
            read_image(path, 8)
        assert not caught
        read_image(path, 8)
        assert caught
