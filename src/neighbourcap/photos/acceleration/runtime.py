"""OpenVINO, which runs the backbone in 8 bits: importing it, compiling a graph, and keeping that on disk."""

import io
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import SettingError, StorageError
from ...storage import atomic_path, digest_bytes

_REPORTER = "openvino_telemetry"
_DIGEST_BYTES = 32


@cache
def openvino() -> Any:
    """A plain import reports itself to Google Analytics. With the reporting package hidden, it sends nothing."""
    hides = _REPORTER not in sys.modules
    if hides:
        sys.modules[_REPORTER] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hides:
            del sys.modules[_REPORTER]
    return openvino


@cache
def _started() -> tuple[Any, int]:
    return openvino().Core(), os.getpid()


def _core() -> Any:
    core, process = _started()
    if process != os.getpid():  # it would wait for ever for its parent's threads
        raise SettingError(
            "int8 can't run in a process that was forked after the backbone had been loaded. "
            "Fork first, start the process with 'spawn', or give backbone_precision='float32'."
        )
    return core


class Compiled:
    """A graph that is ready to run. Up to `streams` threads can call it at once, and each call takes one core."""

    def __init__(self, model: Any, mapped_file: Any = None) -> None:
        self._model, self._mapped_file = model, mapped_file

    @classmethod
    def of(cls, outputs: list[Any], parameter: Any, streams: int = 1) -> "Compiled":
        return cls(_core().compile_model(openvino().Model(outputs, [parameter]), "CPU", _settings(streams)))

    @classmethod
    def load(cls, file: Path, streams: int) -> "Compiled | None":
        """None if the file is missing or damaged, or OpenVINO refuses it."""
        with suppress(OSError, ValueError, RuntimeError):
            content, digest = np.split(np.memmap(file, np.uint8, "c"), [-_DIGEST_BYTES])
            if digest.tobytes() == digest_bytes(content.data).encode():
                mapped = openvino().Tensor(content, shared_memory=True)
                return cls(_core().import_model(mapped, "CPU", _settings(streams)), mapped)
        return None

    def save(self, file: Path) -> None:
        """It only saves time, so a folder that can't be written is no error."""
        self._model.export_model(stream := io.BytesIO())
        content = stream.getvalue()
        with suppress(StorageError, OSError), atomic_path(file) as partial, partial.open("wb") as written:
            written.writelines([content, digest_bytes(content).encode()])

    def __call__(self, inputs: Tensor) -> list[Tensor]:
        _core()
        request = self._model.create_infer_request()
        request.set_input_tensor(openvino().Tensor(np.ascontiguousarray(inputs.detach().numpy())))
        request.infer(share_outputs=True)
        return [torch.from_numpy(output.data.copy()) for output in request.output_tensors]


def _settings(streams: int) -> dict[str, Any]:
    """What isn't in 8 bits stays in float32: bfloat16 gains little, and would round differently on some processors."""
    threads = {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": streams, "ENABLE_CPU_PINNING": False}
    return threads | {"INFERENCE_PRECISION_HINT": "f32"}
