"""Files that are not tables, such as XML or a text file per image: alone, in a directory or in a zip archive."""

import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice, starmap
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import Protocol

import pandas as pd

from labelkit.core.errors import InputError, prefix_errors
from labelkit.io.formats.contents import FileContents
from labelkit.io.formats.limits import validate_archive
from labelkit.io.formats.sources import Source, is_table_name, translate_read_errors
from labelkit.io.formats.text import convert_to_utf8
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import find_common_prefix
from labelkit.regions.formats.table import RegionTable

type File = Path | zipfile.Path
type Groups = dict[PurePosixPath, tuple[DocumentFormat, list[PurePosixPath]]]

MAX_HEAD_BYTES = 2**14
MAX_SAMPLE_FILES = 50  # per directory and suffix
SPLIT_NAMES = {"train", "val", "valid", "validation", "dev", "test"}
# The tools' own subdirectories, which are never annotators.
LAYOUT_NAMES = SPLIT_NAMES | {"labels", "annotations", "images", "obj_train_data"}
METADATA_FILE = "notes.json"  # of Label Studio's YOLO export


class DocumentFormat(Protocol):
    """A module that reads one format."""

    @property
    def NAME(self) -> str:
        """The format's name, for notes and error messages."""

    @property
    def SUFFIXES(self) -> Sequence[str]:
        """The suffixes that its files may have, in lowercase."""

    @property
    def IS_FILE_PER_ITEM(self) -> bool:
        """Whether a directory, rather than a file, holds an annotator's regions."""

    def has_signature(self, name: PurePosixPath, head: str) -> bool:
        """Return whether the file `name`, which starts with the whole lines `head`, has this format."""

    def read_documents(
        self, documents: Documents, options: ReadOptions, reference: RegionTable | None
    ) -> RegionTable:
        """Read one annotator's files. A malformed field may raise a built-in exception."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Documents(Source):
    """One annotator's files, `names`, which are relative to `root`. `frame` only lists them."""

    format: DocumentFormat
    root: File
    names: Sequence[PurePosixPath] = field(repr=False)
    encoding: str | None

    def get_file(self, name: PurePosixPath) -> File:
        return self.root.joinpath(*name.parts)

    def list_ancestors(self, name: PurePosixPath) -> list[File]:
        """Return the directories above the file `name`, nearest first. Annotators may share the two above `root`."""
        outer = self.root.absolute().parents[:2] if isinstance(self.root, Path) else ()
        return [*map(self.get_file, name.parents), *outer]

    @contextmanager
    def open_text(self, name: PurePosixPath) -> Iterator[str]:
        """Yield the text of the file `name`, without newline translation. Errors in the block name the file."""
        is_named = name.name == self.path.name
        with translate_field_errors(self.format.NAME) if is_named else _name_errors(name, self.format.NAME):
            yield read_text(self.get_file(name), self.encoding)

    def list_item_ids(self) -> list[str]:
        """Return the stem of each file, with its subdirectory if several files have that stem."""
        counts = Counter(name.stem for name in self.names)
        return [
            name.stem if counts[name.stem] == 1 else f"{_get_subdirectory(name)}/{name.stem}"
            for name in self.names
        ]


def read_text(file: File, encoding: str | None) -> str:
    """Read `file` without a byte-order mark and without newline translation. An `encoding` of None is detected."""
    with translate_read_errors():
        return convert_to_utf8(FileContents(file.read_bytes()), encoding)[0].read().decode()


@contextmanager
def translate_field_errors(format_name: str) -> Iterator[None]:
    """Convert the exceptions that a missing or malformed field causes in the block to `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(
            f"It looks like {format_name}, but a field is missing or malformed: {error}."
        ) from error


@contextmanager
def _name_errors(name: PurePosixPath, format_name: str) -> Iterator[None]:
    with prefix_errors(str(name)), translate_field_errors(format_name):
        yield


def list_document_paths(
    directory: Path, files: Sequence[Path], formats: Sequence[DocumentFormat]
) -> list[Path]:
    """Return the paths in `directory` that each hold an annotator's documents. `files` are its descendants."""
    names = [PurePosixPath(file.relative_to(directory).as_posix()) for file in files]
    groups = _group_documents(directory, names, formats)
    has_tables = any(is_table_name(name) and name.name != METADATA_FILE for name in names)
    # Beside tables of votes, a file per item is part of the items' content.
    return [directory / name for name in groups if name.parts or not has_tables]


def open_documents(path: Path, formats: Sequence[DocumentFormat], encoding: str | None) -> list[Documents]:
    """Return each annotator's documents in the file, directory or archive `path`, if they have one of `formats`."""
    root: File
    with translate_read_errors():
        if path.is_dir():
            root = path
            depth = len(path.parts)
            names = [PurePosixPath("/".join(file.parts[depth:])) for file in path.rglob("*")]
        elif path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
            archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
            validate_archive(archive, path.stat().st_size)
            root, names = zipfile.Path(archive), [PurePosixPath(name) for name in archive.namelist()]
        else:
            root, names = path.parent, [PurePosixPath(path.name)]
        names.sort(key=attrgetter("parts"))  # faster than comparing paths
        groups = _group_documents(root, names, formats)
        if not groups and path.is_dir():
            groups = _group_empty_files(path, names, formats)
    return [
        Documents(
            path if len(groups) == 1 else path / group,
            pd.DataFrame({"file": members}),
            "XML" if members[0].suffix.lower() == ".xml" else "text",
            format=document_format,
            root=root,
            names=members,
            encoding=encoding,
        )
        for group, (document_format, members) in groups.items()
    ]


def _group_documents(root: File, names: Sequence[PurePosixPath], formats: Sequence[DocumentFormat]) -> Groups:
    """Return the format and the files of each annotator, by the file or directory that holds them."""
    detected = _detect_formats(root, names, formats)
    groups = {name: (each, [name]) for name, each in detected.items() if not each.IS_FILE_PER_ITEM}
    item_files = [name for name in detected if name not in groups]
    for directory, members in _split_by_annotator(item_files).items():
        if len(found := {detected[name].NAME for name in members}) > 1:
            raise InputError(
                f"It mixes {' and '.join(sorted(found))} files. Name the directory of one format."
            )
        groups[directory] = detected[members[0]], members
    return groups


def _group_empty_files(
    directory: Path, names: Sequence[PurePosixPath], formats: Sequence[DocumentFormat]
) -> Groups:
    """Return the files of an annotator who marked nothing, if `directory` has a third or more empty item files."""
    for each in (each for each in formats if each.IS_FILE_PER_ITEM):
        empty_files = [
            name for name in names if name.suffix in each.SUFFIXES and not (directory / name).stat().st_size
        ]
        if 3 * len(empty_files) >= len(names) > 0:  # the others may be their images and the class names
            return {PurePosixPath(): (each, empty_files)}
    return {}


def _detect_formats(
    root: File, names: Sequence[PurePosixPath], formats: Sequence[DocumentFormat]
) -> dict[PurePosixPath, DocumentFormat]:
    """Detect the format of a sample of the files with the same directory and suffix, and extend it to the others."""
    suffixes = {suffix for each in formats for suffix in each.SUFFIXES}
    siblings = defaultdict(list)
    for name in names:
        suffix, parts = name.suffix.lower(), name.parts
        if suffix in suffixes and not any(part.startswith((".", "__MACOSX")) for part in parts):
            siblings[parts[:-1], suffix].append(name)
    detected: dict[PurePosixPath, DocumentFormat] = {}
    empty_files = []
    for (_, suffix), members in siblings.items():
        heads = ((name, head) for name in members if (head := _read_head(root, name)).strip())
        sample = dict(islice(heads, MAX_SAMPLE_FILES))
        empty_files += [name for name in members if name not in sample] if len(sample) < 2 else []
        for each in (each for each in formats if suffix in each.SUFFIXES):
            if any(starmap(each.has_signature, (sample or {members[0]: ""}).items())):
                for name in members:
                    if each.IS_FILE_PER_ITEM or each.has_signature(name, _read_head(root, name)):
                        detected.setdefault(name, each)
    # An annotator who marked nothing has only empty files, with the same names as another annotator's.
    by_name = {name.name: each for name, each in detected.items() if each.IS_FILE_PER_ITEM}
    return detected | {name: by_name[name.name] for name in empty_files if name.name in by_name}


def _read_head(root: File, name: PurePosixPath) -> str:
    if not (file := root.joinpath(*name.parts)).is_file():
        return ""
    with file.open("rb") as stream:
        head = stream.read(MAX_HEAD_BYTES)
    # The signatures are ASCII, which UTF-16 pads with NUL bytes.
    text = head.replace(b"\0", b"").decode("latin-1").lstrip("\xef\xbb\xbf\xff\xfe")
    return text if len(head) < MAX_HEAD_BYTES else text.rpartition("\n")[0] or text


def _split_by_annotator(names: Sequence[PurePosixPath]) -> Mapping[PurePosixPath, list[PurePosixPath]]:
    """Group `names` by subdirectory if subdirectories have items in common. Otherwise they are one annotator's."""
    if not names:
        return {}
    parents = [name.parts[:-1] for name in names]
    prefix = find_common_prefix(set(parents))
    by_parts = defaultdict(list)
    for name, parts in zip(names, parents, strict=True):
        by_parts[parts[: len(prefix) + 1]].append(name)
    groups = {PurePosixPath(*parts): members for parts, members in by_parts.items()}
    stem_count = sum(len({name.stem for name in members}) for members in groups.values())
    if stem_count > len({name.stem for name in names}) and not any(
        directory.name.lower() in SPLIT_NAMES for directory in groups
    ):
        return groups
    if len(groups) > 1:  # each batch or split may have its own directories of annotators
        nested = [_split_by_annotator(members) for members in groups.values()]
        if any(len(each) > 1 for each in nested):
            return {directory: members for each in nested for directory, members in each.items()}
    while prefix and prefix[-1].lower() in LAYOUT_NAMES:
        prefix.pop()
    return {PurePosixPath(*prefix): list(names)}


def _get_subdirectory(name: PurePosixPath) -> str:
    splits = (part for part in name.parent.parts if part.lower() in SPLIT_NAMES)
    return next(splits, name.parent.name)
