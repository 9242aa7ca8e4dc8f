"""The protobuf messages of Paddle's files, as far as they are read."""

from typing import Any

try:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.message import DecodeError
except ImportError as error:
    raise ImportError("jaxops.load needs protobuf, which the extra `models` brings: pip install protobuf") from error

__all__ = ["DecodeError", "Op", "Program", "TensorDesc"]

# Each field is "number name type", with * after a repeated type.
_MESSAGES = {
    "Program": "1 blocks Block*, 4 version Version, 5 op_versions OpVersions",
    "OpVersions": "1 pairs OpVersion*",
    "OpVersion": "1 op string, 2 version Version",
    "Version": "1 number int64",
    "Block": "3 vars Var*, 4 ops Op*",
    "Var": "1 name string, 2 type VarType, 3 persistable bool, 5 is_parameter bool, 6 stop_gradient bool",
    "VarType": "1 kind int32, 3 dense Dense, 4 array Dense",
    "Dense": "1 tensor TensorDesc",
    "TensorDesc": "1 dtype int32, 2 dims int64*",
    "Op": "1 inputs Slot*, 2 outputs Slot*, 3 type string, 4 attrs Attr*",
    "Slot": "1 name string, 2 variables string*",
    "Attr": "1 name string, 2 type int32, 3 i int32, 4 f float, 5 s string, 6 ints int32*, 7 floats float*,"
    "8 strings bytes*, 10 b bool, 11 bools bool*, 12 block int32, 13 long int64, 14 blocks int32*,"
    "15 longs int64*, 16 doubles double*, 17 variable string, 18 variables string*, 19 double double,"
    "20 scalar Scalar, 21 scalars Scalar*",
    "Scalar": "1 kind int32, 2 b bool, 3 i int64, 4 r double, 5 c Complex",
    "Complex": "1 real double, 2 imag double",
}


def _classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, kind in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.rstrip("*")) in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Op, Program, TensorDesc = _classes("Op", "Program", "TensorDesc")
