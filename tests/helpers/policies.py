"""Small policies with one thing changed, and Unity assets for their agents."""

import struct

import numpy as np
import onnx
from onnx import numpy_helper

from registry.mlagents.suites.small_policy import SmallPolicy

BEHAVIOR = "5d1c4e0b1822b495aa52bc52839ecb30"
RAY = "6bb6b867a41448888c1cd4f99643ad71"
CAMERA = "282f342c2ab144bf38be65d4d0c4e07d"
TEXTURE = "132e1194facb64429b007ea1edf562d0"
BUFFER = "dd8012d5925524537b27131fef517017"
VECTOR = "38b7cc1f5819445aa85e9a9b054552dc"
GRID = "2a501962d056745d1a30e99146ee39fe"
MODEL, PREFAB, OWN_SCRIPT = ("a" * 32, "b" * 32, "c" * 32)


def write_policy(path, *edits, **shape):
    proto = onnx.ModelProto.FromString(SmallPolicy(**shape).model())
    for edit in edits:
        edit(proto.graph)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


def named(items, name):
    return next(item for item in items if item.name == name)


def constant(name, values):
    tensor = numpy_helper.from_array(np.array(values, np.float32, ndmin=1), f"{name}.value")
    return lambda graph: named(graph.initializer, tensor.name).CopyFrom(tensor)


def without(*outputs):
    return lambda graph: [graph.output.remove(named(graph.output, name)) for name in outputs]


def renamed(old, new):
    def edit(graph):
        for value in (*graph.input, *graph.output):
            value.name = new if value.name == old else value.name
        for names in (x for node in graph.node for x in (node.input, node.output)):
            names[:] = [new if name == old else name for name in names]

    return edit


def extra_input(name, *dims, element=onnx.TensorProto.FLOAT):
    return lambda graph: graph.input.append(onnx.helper.make_tensor_value_info(name, element, dims))


def cast_output(name, element):
    def edit(graph):
        next(node for node in graph.node if name in node.output).output[0] = "uncast"
        graph.node.append(onnx.helper.make_node("Cast", ["uncast"], [name], to=element))
        named(graph.output, name).type.tensor_type.elem_type = element

    return edit


def sampled(graph):
    """Draw the actions as real exports do, in place of adding a fixed noise."""
    (actions,) = (node for node in graph.node if node.output[0] == "discrete_actions")
    for node in graph.node:
        if node.output[0] in actions.input:
            node.op_type = "Multinomial"
            node.ClearField("attribute")
            node.attribute.append(onnx.helper.make_attribute("dtype", onnx.TensorProto.INT64))


def write_asset(path, *documents, guid=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("%YAML 1.1\n%TAG !u! tag:unity3d.com,2011:\n" + "".join(documents))
    return write_meta(path, guid) if guid else path


def write_meta(path, guid):
    path.with_name(f"{path.name}.meta").write_text(f"fileFormatVersion: 2\nguid: {guid}\n")
    return path


def game_object(number, parent=0, active=1):
    """Its transform has the next number."""
    return (
        f"--- !u!1 &{number}\nGameObject:\n  m_Name: Object\n  m_IsActive: {active}\n"
        f"--- !u!4 &{number + 1}\nTransform:\n  m_GameObject: {{fileID: {number}}}\n"
        f"  m_Father: {{fileID: {parent and parent + 1}}}\n"
    )


def script(number, owner, guid, **fields):
    return (
        f"--- !u!114 &{number}\nMonoBehaviour:\n  m_GameObject: {{fileID: {owner}}}\n"
        f"  m_Script: {{fileID: 11500000, guid: {guid}, type: 3}}\n"
    ) + "".join(f"  {name}: {value}\n" for name, value in fields.items())


def behavior(number, owner, size=3, stacks=1, continuous=0, branches=(), model=MODEL, **fields):
    sizes = struct.pack(f"<{len(branches)}i", *branches).hex()
    brain = (
        f"\n    VectorObservationSize: {size}\n    NumStackedVectorObservations: {stacks}"
        f"\n    m_ActionSpec:\n      m_NumContinuousActions: {continuous}"
        f"\n      BranchSizes: {sizes}\n    hasUpgradedBrainParametersWithActionSpec: 1"
    )
    reference = f"{{fileID: 5, guid: {model},\n    type: 3}}"
    given = {"m_BrainParameters": brain, "m_Model": reference, "m_BehaviorName": "Walker"}
    return script(number, owner, BEHAVIOR, **given | fields)


def instance(number, changes=(), source=PREFAB, parent=0, removed=()):
    """``changes`` holds a target, a property and a value each."""
    where = f"guid: {source},\n        type: 3"
    listed = "".join(
        f"    - target: {{fileID: {target}, {where}}}\n      propertyPath: {name}\n"
        + (
            f"      value: \n      objectReference: {{fileID: 5, guid: {value}, type: 3}}\n"
            if name == "m_Model"
            else f"      value: {value}\n      objectReference: {{fileID: 0}}\n"
        )
        for target, name, value in changes
    )
    gone = "".join(f"\n    - {{fileID: {each}, {where}}}" for each in removed) or " []"
    return (
        f"--- !u!1001 &{number}\nPrefabInstance:\n  m_Modification:\n"
        f"    m_TransformParent: {{fileID: {parent and parent + 1}}}\n"
        f"    m_Modifications:\n{listed}    m_RemovedComponents:{gone}\n"
        f"  m_SourcePrefab: {{fileID: 100100000, guid: {source}, type: 3}}\n"
    )


def stripped(number, part, of):
    return (
        f"--- !u!1 &{number} stripped\nGameObject:\n"
        f"  m_CorrespondingSourceObject: {{fileID: {part}, guid: {PREFAB},\n    type: 3}}\n"
        f"  m_PrefabInstance: {{fileID: {of}}}\n"
    )
