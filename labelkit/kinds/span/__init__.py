"""Answers that are labeled ranges of a text."""

from labelkit.data.registry import Kind, create_loader

KIND = Kind(
    name="span",
    description="labeled ranges of a text",
    training_advice="Train a tagger on curated.conll or curated.jsonl, which `labelkit audit` writes, "
    "or on cleaned.conll or cleaned.jsonl from `labelkit clean`.",
    load_codec=create_loader(f"{__name__}.codec:CODEC"),
    load_target=create_loader(f"{__name__}.target:TARGET"),
    load_formats=create_loader(f"{__name__}.formats:SPAN_FORMATS"),
    load_auditor=create_loader(f"{__name__}.auditor:AUDITOR"),
)
