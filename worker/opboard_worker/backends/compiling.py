"""How torch's compilers are set while they compile a case."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import sympy
import torch._dynamo.guards
import torch._dynamo.repro.after_aot
import torch._functorch.config
import torch._inductor.config
from torch._decomp.decompositions_for_rng import PhiloxStateTracker

_MOST_VARIANTS = 256  # of one case. After Dynamo's own limit, 8, it would run eagerly.


@contextmanager
def compiling() -> Iterator[None]:
    with (
        torch._dynamo.config.patch(recompile_limit=_MOST_VARIANTS, suppress_errors=False, run_gc_after_compile=False),
        # The backward graph is compiled with the forward one, where it is watched.
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
        # The graph caches do not notice a change in a vendor's lowerings, and would test the code of an earlier run.
        torch._functorch.config.patch(enable_autograd_cache=False, enable_remote_autograd_cache=False),
        torch._inductor.config.patch(fx_graph_cache=False, fx_graph_remote_cache=False),
        _without_idle_work(),
    ):
        yield


@contextmanager
def _without_idle_work() -> Iterator[None]:
    """A third of a small graph's time goes to work that leaves no mark on the generated kernels."""
    replacements: list[tuple[object, str, object]] = [
        # These four feed logs. The first flushes the processor's caches to time the guards.
        (torch._dynamo.guards, "profile_guard_manager", lambda *_: 0.0),
        (torch._dynamo.utils, "_get_dynamo_config_for_logging", lambda: None),
        (torch._dynamo.utils, "_scrubbed_inductor_config_for_logging", lambda: None),
        (torch._dynamo.repro.after_aot, "save_graph_repro", lambda *_, **__: None),
        (sympy, "simplify", partial(unless_a_plain_sum, sympy.simplify)),
        (sympy, "expand", partial(unless_a_plain_sum, sympy.expand)),
    ]
    if not torch._functorch.config.functionalize_rng_ops:
        replacements.append((PhiloxStateTracker, "reset", lambda: None))
    settings: dict[str, Any] = {"benchmark_harness": False}
    if _is_built_for_this_processor() and torch._inductor.config.cpp.vec_isa_ok is None:
        settings["cpp.vec_isa_ok"] = True  # or Inductor compiles for seconds to find that out
    with torch._inductor.config.patch(settings), ExitStack() as stack:
        for owner, name, replacement in replacements:
            if hasattr(owner, name):
                stack.enter_context(mock.patch.object(owner, name, replacement))
        yield


def _is_built_for_this_processor() -> bool:
    widest_vectors = "AVX512" if torch.cpu._is_avx512_supported() else "AVX2"
    return torch.backends.cpu.get_cpu_capability() == widest_vectors


def unless_a_plain_sum(rewrite: Callable[..., Any], expression: Any, *args: Any, **options: Any) -> Any:
    """Most indices are sums such as `67*x0 + x1 + 1`, which SymPy takes milliseconds to leave as they are."""
    if isinstance(expression, sympy.Expr) and not (args or options):
        terms = (term.as_coeff_Mul() for term in sympy.Add.make_args(expression))
        if all(factor.is_Integer and (rest.is_Symbol or rest == 1) for factor, rest in terms):
            return expression
    return rewrite(expression, *args, **options)
