"""A module as one self-contained ONNX file, with a description of itself."""

import contextlib
import hashlib
import io
import json
import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rotorear.errors import RotorearError, import_extra

if TYPE_CHECKING:  # reading one must not need torch
    from torch import Tensor, nn

_KEY = "rotorear"
# A file ends in one more entry of metadata, as protobuf has it: the SHA-256 of all before it.
_CHECKSUM = b"\x72\x4a\x0a\x06sha256\x12\x40"
_BLOCK = 4096  # bytes that a disk or a download loses at once
_TENSOR_START = re.compile(rb"J[\x80-\xff]{1,4}[\x01-\x7f]\Z")  # its data's tag and length
_TENSOR_END = re.compile(rb"[*Z][\x80-\xff]{0,4}[\x01-\x7f][\x08\x0a\x10]|\xa0\x01\x04")  # next tag


def to_onnx(
    module: nn.Module,
    examples: Mapping[str, Tensor],
    outputs: Sequence[str],
    description: Mapping[str, Any],
) -> bytes:
    """Inputs that have dimensions may have any length in the first; examples need 2 or more."""
    import torch

    optimizer = import_extra("onnxscript", "export").optimizer
    rows = torch.export.Dim.DYNAMIC
    # The exporter reports on every library that it does not need, and prints what fails.
    logging_before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                module.eval(),
                tuple(examples.values()),
                input_names=list(examples),
                output_names=list(outputs),
                dynamic_shapes=tuple({0: rows} if x.dim() else None for x in examples.values()),
                verbose=False,
                optimize=False,  # its rewriting is slow, and ONNX Runtime does its own on loading
            )
            assert program is not None
            optimizer.fold_constants(program.model)
            optimizer.remove_unused_nodes(program.model)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise RotorearError(
            f"This model cannot be exported ({cause}). From audio to score it must use tensors "
            "only, and no `if` on their values."
        ) from error
    finally:
        logging.disable(logging_before)
    model = program.model_proto
    for node in (*model.graph.node, *(n for function in model.functions for n in function.node)):
        del node.metadata_props[:]  # stack traces, with this computer's paths
    model.metadata_props.add(key=_KEY, value=json.dumps(description))
    content = bytes(model.SerializeToString())
    return content + _CHECKSUM + hashlib.sha256(content).hexdigest().encode()


def open_onnx(content: bytes, name: object, threads: int = 0) -> tuple[Any, dict[str, Any]]:
    """An ONNX Runtime session, and the description that it was exported with."""
    if not _is_intact(content):
        raise RotorearError(f"{name} is damaged. Copy or export it again.")
    runtime = import_extra("onnxruntime", "export")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads  # 0 is one for each core
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return session, json.loads(session.get_modelmeta().custom_metadata_map[_KEY])
    except Exception as error:  # its errors share no base class
        raise RotorearError(f"{name} is damaged, or was not exported by rotorear.") from error


def _is_intact(content: bytes) -> bool:
    body, has_checksum, digest = content.rpartition(_CHECKSUM)
    if has_checksum:
        return hashlib.sha256(body).hexdigest().encode() == digest
    # Earlier exports have no checksum. For these two detectors, a long run of zeros occurs only at
    # a tensor's start or end, so one in the middle is a lost block.
    return not re.search(rb'"detector": "(orders|wavenet)"', content) or all(
        _TENSOR_START.search(content, max(0, zeros.start() - 6), zeros.start())
        or _TENSOR_END.match(content, zeros.end())
        for zeros in re.finditer(bytes(_BLOCK) + b"+", content)
    )
