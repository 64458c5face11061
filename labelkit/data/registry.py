"""The kinds of answer, by name. Importing this module or a kind's `__init__` loads no numerical library."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from labelkit.core.errors import InputError, format_values

if TYPE_CHECKING:
    from labelkit.data.protocols.auditor import Auditor
    from labelkit.data.protocols.codec import AnswerCodec
    from labelkit.data.protocols.formats import FileFormats
    from labelkit.data.protocols.target import TargetAdapter
    from labelkit.data.protocols.trainer import Trainer

KINDS_PACKAGE = "labelkit.kinds"
DEFAULT_KIND = "choice"


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind of answer, with a loader for each protocol that it implements.

    Attributes:
        name: The value of `kind=` and `--kind`.
        description: A noun phrase for one answer, such as "a rating".
        training_advice: What to do instead of `train`, for a kind without a trainer.
    """

    name: str
    description: str
    training_advice: str = ""
    load_codec: Callable[[], AnswerCodec]
    load_formats: Callable[[], FileFormats] | None = None
    load_auditor: Callable[[], Auditor] | None = None
    load_target: Callable[[], TargetAdapter] | None = None
    load_trainer: Callable[[], Trainer] | None = None

    @property
    def codec(self) -> AnswerCodec:
        return self.load_codec()

    @property
    def auditor(self) -> Auditor:
        return self._load(self.load_auditor, "audit")

    @property
    def target(self) -> TargetAdapter:
        return self._load(self.load_target, "clean or evaluate")

    @property
    def trainer(self) -> Trainer:
        return self._load(self.load_trainer, "train on")

    def _load[Implementation](
        self, loader: Callable[[], Implementation] | None, action: str
    ) -> Implementation:
        if loader is None:
            raise InputError(f"labelkit cannot {action} labels of kind={self.name!r}.")
        return loader()


def create_loader(reference: str) -> Callable[[], Any]:
    """Return a function that imports `reference`, which has the form "module:attribute"."""
    return partial(pkgutil.resolve_name, reference)


@cache
def get_kinds() -> dict[str, Kind]:
    """Return the `KIND` of each subpackage of `labelkit.kinds`, by name."""
    modules = pkgutil.iter_modules(import_module(KINDS_PACKAGE).__path__, f"{KINDS_PACKAGE}.")
    kinds = [import_module(module.name).KIND for module in modules if module.ispkg]
    return {kind.name: kind for kind in kinds}


def get_kind(name: str) -> Kind:
    """Return the kind with this name, or raise `InputError`."""
    if not isinstance(name, str) or name not in get_kinds():
        raise InputError(f"kind must be one of {format_values(get_kinds(), len(get_kinds()))}, not {name!r}.")
    return get_kinds()[name]


def load_file_formats(kind: str | None = None) -> list[FileFormats]:
    """Return the file formats of `kind`, if it has its own, or those of all kinds for None."""
    kinds = get_kinds().values() if kind is None else [get_kind(kind)]
    return [each.load_formats() for each in kinds if each.load_formats is not None]


@contextmanager
def register_kind(kind: Kind) -> Iterator[None]:
    """Make a kind that is defined outside `labelkit.kinds` available inside the block, in this process."""
    get_kinds()[kind.name] = kind
    try:
        yield
    finally:
        del get_kinds()[kind.name]
