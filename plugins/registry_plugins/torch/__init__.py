"""PyTorch: the host half."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from registry.hooks import BackendPlugin, Option, hookimpl


@hookimpl
def registry_backends() -> list[BackendPlugin]:
    plugin = BackendPlugin(
        name="torch",
        summary="PyTorch",
        distribution="torch",
        adapter="registry_plugins.torch.adapter:Torch",
        options={
            "device": Option(default="cpu", help="Where to run, such as cpu, cuda or cuda:1"),
            "tf32": Option(
                default=False, help="Let CUDA round matrix products and convolutions to TF32"
            ),
            "threads": Option(default=0, help="Threads per run; 0 lets torch choose"),
        },
        formats=(".onnx", ".pt2", ".pt", ".torchscript"),
        prepare=_prepare,
        script=_script,
    )
    return [plugin]


def _prepare(path: Path) -> dict[str, Any]:
    from registry_plugins.torch.translation import translate

    return translate(path)


def _script(options: Mapping[str, object], ending: str) -> str | None:
    """It holds the adapter's own loader. An ONNX file would need the whole executor too."""
    if ending == ".onnx":
        return None
    loader = Path(__file__).with_name("programs.py").read_text("utf-8")
    imports, _, functions = loader.partition(
        "from registry.errors import FeedError, LoadError, describe\n"
    )
    threads = f"\n    torch.set_num_threads({options['threads']})" if options["threads"] else ""
    return f"""\
{imports.partition("import annotations")[2].lstrip()}FeedError = LoadError = RuntimeError
describe = repr
{functions}

def run(path, inputs):{threads}
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {options["tf32"]}
    device = torch.device({str(options["device"]).lower()!r})
    with torch.no_grad():
        program = load_program(Path(path), device)
        outputs = program({{name: torch.from_numpy(x).to(device) for name, x in inputs.items()}})
    return {{name: tensor.numpy(force=True) for name, tensor in outputs.items()}}
"""
