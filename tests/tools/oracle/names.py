"""Record Paddle's public names, dtypes and limits. With Paddle 3.3.1: `python -m tests.tools.oracle.names`."""

import json
from pathlib import Path

import paddle

MODULES = {"": paddle, "nn.": paddle.nn.functional, "vision.": paddle.vision.ops}
MODULES |= {f"{name}.": getattr(paddle, name) for name in ("linalg", "fft", "signal", "geometric")}
MODULES |= {"audio.": paddle.audio.functional}
FLOATS = ("float8_e4m3fn", "float8_e5m2", "bfloat16", "float16", "float32", "float64", "complex64", "complex128")
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")


def attributes(info):
    return {name: getattr(info, name) for name in dir(info) if name[0] != "_"}


def main():
    assert paddle.__version__ == "3.3.1", paddle.__version__

    record = {
        "names": sorted({prefix + name for prefix, module in MODULES.items() for name in module.__all__}),
        "dtypes": {name: value.name.lower() for name, value in vars(paddle).items() if isinstance(value, paddle.dtype)},
        "finfo": {name: attributes(paddle.finfo(name)) for name in (*FLOATS, "uint16")},
        "iinfo": {name: attributes(paddle.iinfo(name)) for name in INTEGERS},
    }
    (Path(__file__).parents[2] / "recorded" / "paddle_names.json").write_text(
        json.dumps(record, indent=0) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
