"""Answers that are labeled rectangles in an image."""

from labelkit.data.registry import Kind, create_loader

KIND = Kind(
    name="box",
    description="labeled rectangles in an image",
    training_advice="Train a detector on curated.coco.json or curated.yolo.zip, which `labelkit audit` writes, "
    "or on cleaned.coco.json or cleaned.yolo.zip from `labelkit clean`.",
    load_codec=create_loader(f"{__name__}.codec:CODEC"),
    load_target=create_loader(f"{__name__}.target:TARGET"),
    load_formats=create_loader(f"{__name__}.formats:BOX_FORMATS"),
    load_auditor=create_loader(f"{__name__}.auditor:AUDITOR"),
)
