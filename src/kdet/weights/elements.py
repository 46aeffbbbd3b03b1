"""The element types of .pth and safetensors files."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Element:
    """One type, under each format's name for it."""

    torch_name: str
    safetensors_name: str
    stored_as: str

    @property
    def size(self) -> int:
        return np.dtype(self.stored_as).itemsize

    def decode(self, data: bytes, byte_order: str = "<") -> np.ndarray:
        """A flat array, with 16-bit floats widened to float32."""
        values = np.frombuffer(data, byte_order + self.stored_as)
        if self.torch_name == "BFloat16":  # The upper half of a float32.
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype("f4" if self.torch_name == "Half" else self.stored_as, copy=False)


ELEMENTS = (
    Element("Double", "F64", "f8"),
    Element("Float", "F32", "f4"),
    Element("Half", "F16", "f2"),
    Element("BFloat16", "BF16", "u2"),
    Element("Long", "I64", "i8"),
    Element("Int", "I32", "i4"),
    Element("Short", "I16", "i2"),
    Element("Char", "I8", "i1"),
    Element("Byte", "U8", "u1"),
    Element("Bool", "BOOL", "b1"),
)
