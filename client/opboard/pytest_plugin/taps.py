"""Overhears the comparisons of torch and NumPy, and changes none.

Each tap sits on an inner function that the public one calls. So it works under any alias that a suite has
imported, and `np.allclose` stays the very object that other array libraries dispatch on.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, NamedTuple


class Comparison(NamedTuple):
    actual: Any
    expected: Any
    rtol: Any
    atol: Any
    matched: bool
    caller: FrameType
    originals: tuple[Any, Any]  # before torch gave both one dtype


class Taps:
    """Taps each library once the suite has imported it: importing it sooner could change how it starts."""

    def __init__(self, listen: Callable[[Comparison], None]) -> None:
        self._listen = listen
        self._undo = ExitStack()
        self._waiting: dict[str, Callable[[ModuleType], None]] = {
            "numpy": self._tap_allclose,
            "numpy.testing._private.utils": self._tap_assert_allclose,
            "torch.testing._comparison": self._tap_torch,
        }

    def install(self) -> None:
        for name in list(self._waiting):
            if name in sys.modules:
                self._tap(sys.modules[name])
        sys.meta_path.insert(0, self)

    def remove(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        self._undo.close()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, Taps))
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_tap(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and name in self._waiting:
                    self._tap(module)

            self._replace(spec.loader, "exec_module", execute_and_tap)
        return spec

    def _tap(self, module: ModuleType) -> None:
        try:
            self._waiting.pop(module.__name__)(module)
        except (AttributeError, KeyError) as error:
            print(f"opboard: cannot measure comparisons in this version of {module.__name__}: {error}", file=sys.stderr)

    def _replace(self, owner: object, name: str, replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(replacement))
        self._undo.callback(setattr, owner, name, original)

    def _tap_allclose(self, numpy: ModuleType) -> None:
        numeric = sys.modules["numpy.core.numeric" if numpy.__version__.startswith("1.") else "numpy._core.numeric"]
        original = numeric.isclose

        def isclose(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            close = original(*arguments, **options)
            caller = sys._getframe(1)
            if caller.f_code.co_name == "allclose" and isinstance(close, numpy.ndarray | numpy.bool_):
                a, b = arguments
                self._listen(Comparison(a, b, options["rtol"], options["atol"], bool(close.all()), caller, (a, b)))
            return close

        self._replace(numeric, "isclose", isclose)

    def _tap_assert_allclose(self, utils: ModuleType) -> None:
        original = utils.assert_array_compare

        def assert_array_compare(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            caller, matched = sys._getframe(1), False
            try:
                answer = original(*arguments, **options)
                matched = True
                return answer
            finally:
                if caller.f_code.co_name == "assert_allclose":
                    (a, b), given = arguments[1:3], caller.f_locals
                    if matched or a.shape == b.shape or not (a.ndim and b.ndim):
                        self._listen(Comparison(a, b, given["rtol"], given["atol"], matched, caller, (a, b)))

        self._replace(utils, "assert_array_compare", assert_array_compare)

    def _tap_torch(self, comparison: ModuleType) -> None:
        """Both `assert_close` and torch's `TestCase.assertEqual` end in these two methods."""
        compare_tensors = comparison.TensorLikePair._compare_regular_values_close
        compare_numbers = comparison.NumberPair.compare

        def tensors(pair: Any, actual: Any, expected: Any, **options: Any) -> None:
            __tracebackhide__ = True
            matched = False
            try:
                compare_tensors(pair, actual, expected, **options)
                matched = True
            finally:
                tolerances, originals = (options["rtol"], options["atol"]), (pair.actual, pair.expected)
                self._listen(Comparison(actual, expected, *tolerances, matched, sys._getframe(1), originals))

        def numbers(pair: Any) -> None:
            __tracebackhide__ = True
            matched = False
            try:
                compare_numbers(pair)
                matched = True
            finally:
                values = pair.actual, pair.expected
                if not all(isinstance(value, int) for value in values):  # lengths and shapes are not results
                    self._listen(Comparison(*values, pair.rtol, pair.atol, matched, sys._getframe(1), values))

        self._replace(comparison.TensorLikePair, "_compare_regular_values_close", tensors)
        self._replace(comparison.NumberPair, "compare", numbers)
