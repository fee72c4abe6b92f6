"""Engine state as bytes: dataclasses of plain values, arrays and tables, in MessagePack. Nothing is pickled."""

from typing import Any, TypeVar, get_origin

import msgspec
import numpy as np
import pyarrow as pa

from herdstream.records import arrays

State = TypeVar("State")


def _encode_other(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pa.Table):
        return memoryview(arrays.table_to_bytes(value))
    raise NotImplementedError(f"{type(value)} cannot be checkpointed")


def _decode_other(kind: Any, value: Any) -> Any:
    if (get_origin(kind) or kind) is np.ndarray:
        dtype, shape, data = value
        return np.frombuffer(data, dtype).reshape(shape).copy()
    if kind is pa.Table:
        return arrays.table_from_bytes(value)
    raise NotImplementedError(f"{kind} cannot be restored")


def dump_state(state: object) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_encode_other)


def load_state(data: bytes, kind: type[State]) -> State:
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_decode_other)
