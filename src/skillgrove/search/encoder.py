"""The sentence encoder that all finders share. Nothing of the `semantic` extra is imported until one is made."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from skillgrove.errors import SkillgroveError

if TYPE_CHECKING:
    from skillgrove.search.semantic.model import Model

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_LIBRARIES = ("onnxruntime", "tokenizers", "numpy", "huggingface_hub")
_NICENESS = 10


def is_installed() -> bool:
    return all(map(find_spec, _LIBRARIES))


def open_encoder(choice: str | None) -> "Encoder | None":
    """For a model's name, a folder, `off`, or None, which is the default model if the extra is installed."""
    if choice == "off" or (not choice and not is_installed()):
        return None
    if not is_installed():
        hint = "In a clone, run `pip install '.[semantic]'`, or set the model to `off`."
        raise SkillgroveError("semantic_unavailable", "Search by meaning needs the `semantic` extra.", hint)
    return Encoder(choice or DEFAULT_MODEL)


class Encoder:
    def __init__(self, source: str | Path = DEFAULT_MODEL) -> None:
        """Starts to load the model, which is a folder or a name on Hugging Face."""
        self.loaded: Future[Model | None] = Future()
        """Its result is None if the model cannot be had."""
        self.queries = ThreadPoolExecutor(1, "skillgrove-query")
        self.background = ThreadPoolExecutor(1, "skillgrove-vectors", _give_way)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reports to its maker unless told not to.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        # A download cannot be interrupted, and must not keep the process from ending.
        threading.Thread(target=self._fetch, args=(str(source),), name="skillgrove-model", daemon=True).start()

    def when_loaded(self, callback: Callable[[], None]) -> None:
        self.loaded.add_done_callback(lambda loaded: callback() if loaded.result() else None)

    def close(self) -> None:
        """After the finders that use it."""
        self.background.shutdown(cancel_futures=True)
        self.queries.shutdown(cancel_futures=True)

    def _fetch(self, source: str) -> None:
        try:
            from skillgrove.search.semantic.locating import locate

            files = locate(source)
        except Exception as error:  # noqa: BLE001 - the hub's client raises its HTTP library's errors too
            self._give_up(source, error)
        else:
            with suppress(RuntimeError):  # Closed in the meantime.
                self.queries.submit(self._load, source, *files)

    def _load(self, source: str, network: Path, tokenizer: Path) -> None:
        """Not in the daemon thread: native code that is running there when Python ends aborts the process."""
        try:
            from skillgrove.search.semantic.model import Model

            model = Model(network, tokenizer)
        except Exception as error:  # noqa: BLE001 - ONNX Runtime's errors share no other base
            self._give_up(source, error)
        else:
            self.loaded.set_result(model)

    def _give_up(self, source: str, error: Exception) -> None:
        reason = str(error).partition("\n")[0] or type(error).__name__
        log.warning("Search goes by words alone, because the model %s cannot be loaded: %s", source, reason)
        self.loaded.set_result(None)


def _give_way() -> None:
    if sys.platform == "linux":  # Elsewhere a priority belongs to the whole process.
        with suppress(OSError):
            os.nice(_NICENESS)
