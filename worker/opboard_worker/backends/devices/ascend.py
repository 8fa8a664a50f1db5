"""Huawei's Ascend NPU, through torch_npu."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opboard_worker.backends.devices.accelerator import Accelerator, allows_reduced_precision
from opboard_worker.backends.devices.witness import Witness, watching
from opboard_worker.backends.errors import Unsupported, first_line

_FALLBACK_WARNING = re.compile(rb"The operator '([\w:.]+)' is not currently supported on the NPU backend and will fall")
_REFUSAL = re.compile(r"CPU fallback is disabled|is not currently supported on the NPU backend")

# torch_npu warns once for each operator in a process, so the process has to remember.
_known_fallbacks: set[str] = set()


class Ascend(Accelerator):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._reduced = allows_reduced_precision()
        self.module.conv.allow_hf32 = self.module.matmul.allow_hf32 = self._reduced

    def environment(self) -> dict[str, Any]:
        return {
            **super().environment(),
            "torch_npu": sys.modules["torch_npu"].__version__,
            "cann": self.module.utils.get_cann_version(),
            "has_inf_nan": self.module.utils.is_support_inf_nan(),  # older chips saturate instead
            "reduced_precision": self._reduced,
        }

    @contextmanager
    def witness(self) -> Iterator[Witness]:
        warned: set[str] = set()
        try:
            with watching(self.torch.type, _known_fallbacks) as witness, _hearing_warnings(warned):
                yield witness
        except RuntimeError as error:
            if _REFUSAL.search(str(error)):
                raise Unsupported(first_line(error)) from None
            raise
        finally:
            _known_fallbacks.update(warned)
        witness.fell_back |= warned


@contextmanager
def _hearing_warnings(operators: set[str]) -> Iterator[None]:
    """They are written by C++, past Python's `warnings` and `sys.stderr`."""
    with tempfile.TemporaryFile() as heard, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(heard.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            heard.seek(0)
            for line in heard:
                stderr.write(line)
                operators.update(name.decode() for name in _FALLBACK_WARNING.findall(line))
