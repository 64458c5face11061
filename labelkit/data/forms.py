"""`Form`: the configuration of a labeling project, which new tasks must match."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Form:
    """A question's configuration, in Label Studio's terms.

    Attributes:
        name: The name of the control that takes the answer.
        control: Its type, such as choices, taxonomy, rating or number; None where the votes do not say.
        target: The name of the object that it labels; None where the votes do not say.
        values: By data key and text, the content that was not text, such as numbers and lists.
        class_ids: The name of each class by its id in the tool, if the files number the classes.
        user_prefix: The prefix that distinguishes the tool's numbered users from annotators of other files.
    """

    name: str = "label"
    control: str | None = None
    target: str | None = None
    values: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    user_prefix: str = ""
    class_ids: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_forms(cls, question: str, forms: Iterable[Form | None]) -> Form:
        """Return the first of `forms` with the `values` of all. Without any, return a form named `question`."""
        present_forms = [form for form in forms if form is not None]
        values = {key: value for form in present_forms for key, value in form.values.items()}
        return replace(present_forms[0], values=values) if present_forms else cls(question)
