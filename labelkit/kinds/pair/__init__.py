"""Answers that prefer one of two candidates."""

from labelkit.data.registry import Kind, create_loader

KIND = Kind(
    name="pair",
    description="one of two candidates",
    load_codec=create_loader(f"{__name__}.codec:CODEC"),
    load_auditor=create_loader(f"{__name__}.auditor:AUDITOR"),
)
