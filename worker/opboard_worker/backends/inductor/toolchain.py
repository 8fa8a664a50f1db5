"""What Inductor builds its kernels with."""

import hashlib
import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch._inductor.cpp_builder import get_cpp_compiler
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch.utils._triton import has_triton

from opboard_worker.backends.base import Device, Unavailable


def toolchain(device: Device) -> dict[str, Any]:
    """The versions to record for this device."""
    if device.torch.type == "cpu":
        return {"compiler": cpp_compiler()}
    if device.torch.type not in ("cuda", "xpu", "npu"):
        return {}
    if not has_triton():
        raise Unavailable(f"it needs a Triton that supports this {device.torch.type} device")
    return {"triton": __import__("triton").__version__}


@cache
def cpp_compiler() -> str:
    """Its name and version. From here on, kernels are cached in a folder for this compiler and these headers.

    Inductor knows a C++ kernel only by its source and flags, so it would run one that older headers went into.
    """
    try:
        version = subprocess.check_output([get_cpp_compiler(), "--version"], text=True).partition("\n")[0]
    except RuntimeError:
        raise Unavailable("it needs a C++ compiler, such as g++") from None
    name = fingerprint(version, Path(torch.__file__).with_name("include"))
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(cache_dir(), name))
    return version


def fingerprint(compiler: str, headers: Path) -> str:
    state = hashlib.blake2b(compiler.encode(), digest_size=8)
    for folder, _, names in sorted(os.walk(headers, followlinks=True)):
        for name in sorted(names):
            with suppress(FileNotFoundError):  # a build's link to a header that has gone
                status = os.stat(f"{folder}/{name}")  # noqa: PTH116 (there are 10,000, and pathlib is slower)
                state.update(f"{name} {status.st_size} {status.st_mtime_ns}".encode())
    return state.hexdigest()
