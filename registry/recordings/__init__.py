"""Read and write ML-Agents demonstrations and step messages, and batch them for training.

Names load on first use, so that a reader pays for neither the writer nor Pillow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from registry.recordings.batches import to_batch as to_batch
    from registry.recordings.batches import to_tensor as to_tensor
    from registry.recordings.data import Actions as Actions
    from registry.recordings.data import ActionSpec as ActionSpec
    from registry.recordings.data import Agents as Agents
    from registry.recordings.data import ObservationSpec as ObservationSpec
    from registry.recordings.data import Records as Records
    from registry.recordings.decoding import decode_actions as decode_actions
    from registry.recordings.decoding import decode_step as decode_step
    from registry.recordings.encoding import AgentInfo as AgentInfo
    from registry.recordings.encoding import Encoder as Encoder
    from registry.recordings.encoding import encode_actions as encode_actions
    from registry.recordings.reader import DemoReader as DemoReader
    from registry.recordings.reader import read_demo as read_demo
    from registry.recordings.summary import export_demo as export_demo
    from registry.recordings.summary import summarize_demo as summarize_demo
    from registry.recordings.writer import DemoWriter as DemoWriter

_EXPORTS = {
    "batches": ("to_batch", "to_tensor"),
    "data": ("Actions", "ActionSpec", "Agents", "ObservationSpec", "Records"),
    "decoding": ("decode_actions", "decode_step"),
    "encoding": ("AgentInfo", "Encoder", "encode_actions"),
    "reader": ("DemoReader", "read_demo"),
    "summary": ("export_demo", "summarize_demo"),
    "writer": ("DemoWriter",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
