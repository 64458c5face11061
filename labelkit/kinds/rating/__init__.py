"""Answers that are numbers or ordered levels."""

from labelkit.data.registry import Kind, create_loader

KIND = Kind(
    name="rating",
    description="a rating",
    load_codec=create_loader(f"{__name__}.codec:CODEC"),
    load_auditor=create_loader(f"{__name__}.auditor:AUDITOR"),
    load_target=create_loader(f"{__name__}.target:TARGET"),
    load_trainer=create_loader(f"{__name__}.trainer:TRAINER"),
)
