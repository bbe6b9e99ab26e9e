"""A module as one self-contained ONNX file, with a description of itself."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rotorear.errors import RotorearError, import_extra

if TYPE_CHECKING:  # reading one must not need torch
    from torch import Tensor, nn

_KEY = "rotorear"


def to_onnx(
    module: "nn.Module",
    examples: Mapping[str, "Tensor"],
    outputs: Sequence[str],
    description: Mapping[str, Any],
) -> bytes:
    """Inputs that have dimensions may have any length in the first; examples need 2 or more."""
    import torch

    import_extra("onnxscript", "export")
    rows = torch.export.Dim.DYNAMIC
    try:
        with _quiet():
            program = torch.onnx.export(
                module.eval(),
                tuple(examples.values()),
                input_names=list(examples),
                output_names=list(outputs),
                dynamic_shapes=tuple({0: rows} if x.dim() else None for x in examples.values()),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise RotorearError(
            f"This model cannot be exported ({cause}). From audio to score it must use tensors "
            "only, and no `if` on their values."
        ) from error
    assert program is not None
    model = program.model_proto
    for node in (*model.graph.node, *(n for function in model.functions for n in function.node)):
        del node.metadata_props[:]  # stack traces, with this computer's paths
    model.metadata_props.add(key=_KEY, value=json.dumps(description))
    return bytes(model.SerializeToString())


def open_onnx(content: bytes, name: object, threads: int = 0) -> tuple[Any, dict[str, Any]]:
    """An ONNX Runtime session, and the description that it was exported with."""
    runtime = import_extra("onnxruntime", "export")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads  # 0 is one for each core
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return session, json.loads(session.get_modelmeta().custom_metadata_map[_KEY])
    except Exception as error:  # its errors share no base class
        raise RotorearError(f"{name} is damaged, or was not exported by rotorear.") from error


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on every library that it does not need, and prints what fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
