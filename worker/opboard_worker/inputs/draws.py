"""One draw of a case's inputs."""

import copy
from dataclasses import dataclass
from typing import Any

import torch

from opboard_worker.cases.definition import Case
from opboard_worker.inputs.call import Call
from opboard_worker.inputs.make import Make, seed_globally, torch_dtype
from opboard_worker.inputs.profiles import ORDINARY, Profile
from opboard_worker.trees import map_leaves


@dataclass(frozen=True)
class Draw:
    """The original, on the CPU. It is never called, only copied."""

    name: str
    call: Call
    judges_gradients: bool = True
    can_vary: bool = False


def as_arguments(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, tuple | list) else (given,)


def cast_module(value: Any, case: Case) -> Any:
    """A module as a copy in the case's dtype, and anything else as it is."""
    if isinstance(value, torch.nn.Module) and (dtype := torch_dtype(case.key.dtype)).is_floating_point:
        return copy.deepcopy(value).to(dtype)
    return value


def draw(case: Case, profile: Profile = ORDINARY) -> Draw | None:
    """None where the profile changes nothing."""
    seed, dtype = case.key.seed(), torch_dtype(case.key.dtype)
    if not case.only_torch:
        seed_globally(seed)
    make = Make(seed, dtype, profile)
    args = as_arguments(case.inputs(make))
    if profile is not ORDINARY and not make.varied:
        return None
    if case.prepare:
        args = as_arguments(case.prepare(*args))
    call = Call(*map_leaves(lambda leaf: cast_module(leaf, case), (case.fn, args)))
    if any(tensor.device.type != "cpu" for tensor in (*call.tensors, *call.weights)):
        call = call.to(torch.device("cpu"))
    return Draw(profile.name, call, profile.judges_gradients, make.drew_any)
