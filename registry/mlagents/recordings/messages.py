"""ML-Agents' messages, declared at run time.

Generated code would tie us to a protobuf version, and the default pool may already hold mlagents'
own descriptors, so the classes live in a pool of their own. Three things differ from upstream's
declarations, and none shows on the wire: text is ``bytes``, so that a name in another encoding
cannot spoil a file; a map is its list of entries; and what is read in bulk is ``bytes``,
whether it is a message or a run of packed numbers.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from registry.errors import InputError

_SCHEMA = {
    "Metadata": "1 version int32, 2 name bytes, 3 steps int32, 4 episodes int32, 5 reward float",
    "Brain": "3 old_sizes int32[], 6 old_is_continuous int32, 7 name bytes, 9 actions ActionSpec",
    "ActionSpec": "1 continuous int32, 2 branch_count int32, 3 branches int32[]",
    "Records": "1 records Record[]",
    "Record": "1 agent Agent, 2 action PackedAction",
    "Agent": "7 reward float, 8 done bool, 9 max_step_reached bool, 10 id int32, 11 mask bool[], "
    "13 observations bytes[], 14 group_id int32, 15 group_reward float",
    "Action": "1 old_values float[], 6 continuous float[], 7 discrete int32[]",
    "PackedAction": "1 old_values bytes, 6 continuous bytes, 7 discrete bytes",
    "Observation": "1 shape int32[], 2 compression int32, 3 png bytes, 4 floats bytes, "
    "5 mapping int32[], 6 properties int32[], 7 type int32, 8 name bytes",
    "Floats": "1 values float[]",
    "PackedFloats": "1 values bytes",
    "Step": "2 entries StepEntry[]",
    "StepEntry": "1 behavior bytes, 2 batch Agents",
    "Agents": "1 agents Agent[]",
    "Reply": "1 entries ReplyEntry[]",
    "ReplyEntry": "1 behavior bytes, 2 batch Actions",
    "Actions": "1 actions PackedAction[]",
    "Unknown": "",
}


def _declare() -> descriptor_pool.DescriptorPool:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="recordings.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, label, declared in map(str.split, filter(None, fields.split(","))):
            kind = declared.removesuffix("[]")
            message.field.add(
                name=label,
                number=int(number),
                label=field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED,
                type="TYPE_MESSAGE" if kind in _SCHEMA else f"TYPE_{kind.upper()}",
                type_name=f".{kind}" if kind in _SCHEMA else None,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


def parse(kind: Any, data: bytes, what: str) -> Any:
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise InputError(f"{what} is not a valid message") from error


def field_numbers(data: bytes) -> set[int]:
    """Return the field numbers in a message of any kind."""
    fields: Any = UnknownFieldSet(parse(_message("Unknown"), data, "it"))
    return {field.field_number for field in fields}


def text(data: bytes) -> str:
    return data.decode(errors="replace")


_POOL = _declare()


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))


Metadata = _message("Metadata")
Brain = _message("Brain")
Records = _message("Records")
Record = _message("Record")
Agent = _message("Agent")
Action = _message("Action")
PackedAction = _message("PackedAction")
Observation = _message("Observation")
Floats = _message("Floats")
PackedFloats = _message("PackedFloats")
Step = _message("Step")
Reply = _message("Reply")
