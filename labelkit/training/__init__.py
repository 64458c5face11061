"""CrowdTeacher, its synthesizers and perturbation, and the baselines that it is compared with."""

from labelkit.core.errors import require_extra

with require_extra("train"):
    import safetensors  # noqa: F401
    import torch  # noqa: F401
