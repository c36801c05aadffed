"""PyTorch: the host half."""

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
            "threads": Option(default=1, help="Threads per run; 0 lets torch choose"),
        },
        formats=(".onnx", ".pt2", ".pt", ".torchscript"),
        prepare=_prepare,
    )
    return [plugin]


def _prepare(path: Path) -> dict[str, Any]:
    from registry_plugins.torch.translation import translate

    return translate(path)
