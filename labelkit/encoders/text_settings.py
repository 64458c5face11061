"""The settings that a text model declares in the files of sentence-transformers and transformers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labelkit.core.errors import InputError
from labelkit.encoders.pooling import ACTIVATION_FUNCTIONS, POOLING_FUNCTIONS

DEFAULT_MAX_TOKENS = 256
UNLIMITED_TOKENS = 10**6  # transformers writes a larger number where a tokenizer has no limit
POSITION_OFFSETS = dict.fromkeys(["roberta", "xlm-roberta", "camembert", "mpnet"], 2)
# The keys of sentence-transformers before version 6, in the order in which it concatenates the modes.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
# Options for which only one value is implemented.
TRANSFORMER_OPTIONS = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
    "processing_kwargs": None,
}
LAYER_OPTIONS = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
    "use_residual": False,
}


@dataclass(frozen=True)
class DenseLayer:
    """`weights_file` is relative to the model's directory."""

    weights_file: str
    activation: str


@dataclass(frozen=True)
class TextSettings:
    """`layers` follow the pooling, and None among them is a normalization to length 1."""

    max_tokens: int
    pooling_modes: tuple[str, ...]
    layers: tuple[DenseLayer | None, ...] = ()
    prompt: str = ""
    pools_prompt: bool = True
    lowercases: bool = False
    truncation_side: str = "right"
    max_dimensions: int | None = None


def read_json(path: Path) -> Any:
    """Parse the JSON file `path`. A missing file yields an empty dictionary."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise InputError(f"{path.name} is not valid JSON ({error}).") from error


def read_text_settings(directory: Path, *, is_onnx: bool) -> TextSettings:
    """Read the settings in `directory`, and raise `InputError` for any that is not implemented."""
    transformer = read_json(directory / "sentence_bert_config.json")
    tokenizer = read_json(directory / "tokenizer_config.json")
    model = read_json(directory / "config_sentence_transformers.json")
    _validate_options(transformer, TRANSFORMER_OPTIONS)
    _validate_options(model, {"model_type": "SentenceTransformer"})
    modules = read_json(directory / "modules.json")
    pooling_directory, layers = _read_modules(directory, modules) if modules else ("1_Pooling", ())
    pooling = read_json(directory / pooling_directory / "config.json")
    if modules and not pooling:
        raise InputError(f"{pooling_directory}/config.json is missing.")
    prompt = model["prompts"][model["default_prompt_name"]] if model.get("default_prompt_name") else ""
    # An ONNX export without `modules.json` has lost the limit of its sentence model, which is often 256.
    has_lost_limit = is_onnx and not modules
    return TextSettings(
        transformer.get("max_seq_length") or _read_max_tokens(directory, tokenizer, has_lost_limit),
        _parse_pooling_modes(pooling),
        layers,
        prompt,
        pools_prompt=not prompt or pooling.get("include_prompt", True),
        lowercases=bool(transformer.get("do_lower_case")),
        truncation_side=tokenizer.get("truncation_side", "right"),
        max_dimensions=model.get("truncate_dim"),
    )


def read_basic_text_settings(directory: Path) -> TextSettings:
    """Read the settings that `Checkpoint.basic_digest` covers. Stored models depend on this exact result."""
    declared_limit = (
        read_json(directory / "sentence_bert_config.json").get("max_seq_length") or DEFAULT_MAX_TOKENS
    )
    max_tokens = min(
        declared_limit, read_json(directory / "tokenizer_config.json").get("model_max_length", declared_limit)
    )
    pooling = read_json(directory / "1_Pooling/config.json")
    modes = (
        mode
        for mode in ("cls", "lasttoken", "max")
        if pooling.get(POOLING_FLAGS[mode]) or pooling.get("pooling_mode") == mode
    )
    return TextSettings(max_tokens, (next(modes, "mean"),))


def _read_max_tokens(directory: Path, tokenizer: dict[str, Any], has_lost_limit: bool) -> int:
    config = read_json(directory / "config.json")
    limits = [
        tokenizer.get("model_max_length") or 0,
        (config.get("max_position_embeddings") or 0) - POSITION_OFFSETS.get(config.get("model_type"), 0),
        DEFAULT_MAX_TOKENS if has_lost_limit else 0,
    ]
    return int(min((limit for limit in limits if 0 < limit < UNLIMITED_TOKENS), default=DEFAULT_MAX_TOKENS))


def _parse_pooling_modes(pooling: dict[str, Any]) -> tuple[str, ...]:
    names = {flag: mode for mode, flag in POOLING_FLAGS.items()}
    unknown_flags = [key for key in pooling if key.startswith("pooling_mode_") and key not in names]
    enabled_modes = [names.get(key, key) for key in [*names, *unknown_flags] if pooling.get(key)]
    declared = pooling.get("pooling_mode") or enabled_modes or "mean"
    modes = (declared,) if isinstance(declared, str) else tuple(declared)
    for mode in modes:
        if mode not in POOLING_FUNCTIONS:
            raise InputError(f"pooling_mode={mode!r} is not supported.")
    return modes


def _read_modules(
    directory: Path, modules: list[dict[str, str]]
) -> tuple[str, tuple[DenseLayer | None, ...]]:
    """Return the directory of the pooling module, and the layers that follow it."""
    types = [_get_class_name(module["type"], "sentence_transformers.") for module in modules]
    layer_types = {"Dense", "Normalize", "Dropout"}
    is_supported = types[:2] == ["Transformer", "Pooling"] and layer_types.issuperset(types[2:])
    if not is_supported or modules[0]["path"] not in ("", "."):
        raise InputError(f"The modules {', '.join(types)} are not supported.")
    layers: list[DenseLayer | None] = []
    for module_type, module in zip(types[2:], modules[2:], strict=True):
        config = read_json(directory / module["path"] / "config.json")
        _validate_options(config, LAYER_OPTIONS)
        if module_type == "Normalize":
            layers.append(None)
        elif module_type == "Dense":
            activation = _get_class_name(config.get("activation_function", "Tanh"), "torch.nn.")
            if activation not in ACTIVATION_FUNCTIONS:
                raise InputError(f"activation_function={activation!r} is not supported.")
            weights_file = f"{module['path']}/model.safetensors"
            if not (config and (directory / weights_file).is_file()):
                raise InputError(f"{module['path']} needs a config.json and a model.safetensors.")
            layers.append(DenseLayer(weights_file, activation))
    while layers and layers[-1] is None:  # every embedding is normalized at the end
        layers.pop()
    return modules[1]["path"], tuple(layers)


def _get_class_name(qualified_name: str, package_prefix: str) -> str:
    """Return the unqualified name if it has `package_prefix`, so that other packages match no supported class."""
    return qualified_name.rpartition(".")[2] if qualified_name.startswith(package_prefix) else qualified_name


def _validate_options(config: dict[str, Any], supported: dict[str, Any]) -> None:
    for name, value in supported.items():
        if config.get(name) and config[name] != value:
            raise InputError(f"{name}={config[name]!r} is not supported.")
