"""Finds a model's two files, in a folder or on Hugging Face."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"


def locate(source: str) -> tuple[Path, Path]:
    """The network and the tokenizer. Once they have been downloaded, the hub is not asked again."""
    folder = Path(os.path.expanduser(source))
    if folder.is_dir() or os.path.isabs(folder) or source.startswith("."):
        files = _pair(lambda name: folder / name if (folder / name).is_file() else None)
    else:
        files = _from_hub(source)
    if not files:
        raise FileNotFoundError(f"it needs {_TOKENIZER} and one of {', '.join(_NETWORKS)}")
    return files


def _from_hub(repository: str) -> tuple[Path, Path] | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    def cached(name: str) -> Path | None:
        path = try_to_load_from_cache(repository, name)
        return Path(path) if isinstance(path, str) else None

    def downloaded(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(repository, name))
        except RemoteEntryNotFoundError:
            return None

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It would warn at every retry.
    return _pair(cached) or _pair(downloaded)


def _pair(find: Callable[[str], Path | None]) -> tuple[Path, Path] | None:
    tokenizer = find(_TOKENIZER)
    network = tokenizer and next(filter(None, map(find, _NETWORKS)), None)
    return (network, tokenizer) if network and tokenizer else None
