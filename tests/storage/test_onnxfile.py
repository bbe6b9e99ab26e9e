"""A damaged export is refused."""

import pytest
import torch
from support.project import unpacked

from rotorear.errors import RotorearError
from rotorear.storage.onnxfile import open_onnx, to_onnx


def zeroed(content, start, size=4096):
    return content[:start] + bytes(len(content[start : start + size])) + content[start + size :]


def test_any_damage_to_an_export_is_refused():
    content = to_onnx(torch.nn.Linear(128, 64), {"input": torch.ones(2, 128)}, ["y"], {"a": 1})
    assert open_onnx(content, "a.onnx")[1] == {"a": 1}
    for start in range(0, len(content), 997):
        flipped = content[:start] + bytes([content[start] ^ 1]) + content[start + 1 :]
        for damaged in (zeroed(content, start), flipped, content[:start]):
            with pytest.raises(RotorearError, match=r"a\.onnx is damaged"):
                open_onnx(damaged, "a.onnx")


@pytest.mark.parametrize("name", ["wavenet", "enrolment"])
def test_an_export_without_a_checksum_opens(tmp_path, name):
    assert "settings" in open_onnx(unpacked(f"format2/{name}.onnx", tmp_path).read_bytes(), name)[1]


def test_zeros_amid_the_weights_of_an_export_without_a_checksum_are_refused(tmp_path):
    content = unpacked("format2/wavenet.onnx", tmp_path).read_bytes()
    for start in range(len(content) // 2, len(content), 3 * 4096):
        with pytest.raises(RotorearError, match="is damaged"):
            open_onnx(zeroed(content, start), "a.onnx")
