"""Saying what cases that changed together share, and what else changed with them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlsplit

import numpy as np

from opboard.analysis.history import PASS, CaseKey
from opboard.analysis.snapshot import Snapshot
from opboard.gate_report import EnvironmentChange

_FAMILIES = {
    "reduction": r"(nan)?(sum|mean|median|quantile)|prod|a?m(ax|in)|aminmax|argm(ax|in)|(var|std)(_mean)?|all|any"
    r"|logsumexp|count_nonzero|(linalg\.)?(vector_)?norm",
    "scan": r"cum\w+|logcumsumexp",
    "matrix product": r"(add|b|addb|baddb|_scaled_|_int_)?mm|(add)?mv|matmul|v?dot|inner|einsum|tensordot|(bi)?linear",
    "convolution": r"conv(\dd|_\w+|olution)",
    "pooling": r"\w*pool\dd\w*",
    "normalisation": r"(native_)?(layer|batch|group|instance|rms)_norm|normalize|(log_)?softmax",
    "activation": r"(leaky_|p|r)?relu6?|[cgs]?elu|silu|mish|glu|(log|hard)?sigmoid|softplus|softsign|hard(swish|tanh)",
    "elementary function": r"exp(2|m1)?|log(2|10|1p)?|r?sqrt|a?(sin|cos|tan)h?|erf(c|inv)?",
    "indexing operator": r"index\w*|gather|scatter\w*|take\w*|masked_(select|fill|scatter)|embedding\w*",
    "loss": r"\w+_loss|(binary_)?cross_entropy\w*|kl_div",
    "linalg operator": r"linalg\..+",
    "FFT": r"fft\..+",
    "special function": r"special\..+",
}
_MOST_NAMED = 3


@lru_cache(maxsize=4096)
def family(op: str) -> str | None:
    return next((name for name, pattern in _FAMILIES.items() if re.fullmatch(pattern, op)), None)


def describe(members: Collection[int | None], snapshot: Snapshot, keys: Sequence[CaseKey]) -> str:
    """What these cases share, seen beside those that pass in a run. None stands for the whole run."""
    ids = np.fromiter({*members} - {None}, np.intp)
    others = np.setdiff1d(snapshot.ids[snapshot.status == PASS], ids, assume_unique=True)
    named, passing = (list(map(keys.__getitem__, some.tolist())) for some in (ids, others))
    if None in members:
        return f"the whole run, and {shared(named, passing)}" if named else "the whole run"
    return shared(named, passing)


def shared(members: Collection[CaseKey], others: Sequence[CaseKey]) -> str:
    """Such as "every bfloat16 reduction". `others` are the cases that could have changed, and did not."""
    if len(members) == 1:
        return "{} {} {}".format(*next(iter(members)))
    ops, dtypes = ({key[part] for key in members} for part in (0, 1))
    families = set(map(family, ops))
    kin = next(iter(families)) if len(families) == 1 and len(ops) > 1 else None
    if not others and len(ops) > 1:
        return "every case"

    everyone = [*others, *members]
    by_dtype = len(dtypes) == 1 or (len(dtypes) <= _MOST_NAMED and len({key[1] for key in everyone}) > len(dtypes))
    alike = [key for key in everyone if key[1] in dtypes] if by_dtype else everyone
    nouns = [("case", alike)]
    if kin:
        nouns.append((kin, [key for key in alike if family(key[0]) == kin]))
    if len(ops) <= _MOST_NAMED:
        nouns.append((f"{_listed(ops)} case", [key for key in alike if key[0] in ops]))
    # The widest name that is true of them all, and failing that the narrowest; one operator is always named.
    nouns = nouns[-1:] if len(ops) == 1 else nouns[1:] if kin and len(nouns[1][1]) == len(members) else nouns
    noun, alike = next((pair for pair in nouns if len(pair[1]) == len(members)), nouns[-1])
    noun = f"{_listed(dtypes)} {noun}" if by_dtype else noun

    named = ""
    for word in sorted(_common_words(members), key=lambda word: (-len(word), word)):
        narrower = [key for key in alike if word in key[2]]
        if len(narrower) < len(alike):
            named, alike = f' named "*{word}*"', narrower
            break
    if len(alike) == len(members):
        return f"every {noun}{named}"
    return f"{len(members):,} of {len(alike):,} {noun}{'es' if noun.endswith('s') else 's'}{named}"


def _listed(names: Iterable[str]) -> str:
    *most, last = sorted(names)
    return f"{', '.join(most)} and {last}" if most else last


def _common_words(members: Collection[CaseKey]) -> set[str]:
    words = (set(re.findall(r"[A-Za-z]{3,}", name)) for name in {key[2] for key in members})
    common: set[str] = next(words) - {key[0] for key in members}
    while common and (more := next(words, None)) is not None:
        common &= more
    return common


def environment_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[EnvironmentChange]:
    """Nested objects are compared key by key, as `driver.version`."""
    changes: list[EnvironmentChange] = []
    for key in sorted({*before, *after}):
        old, new = before.get(key), after.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            changes += [{**inner, "key": f"{key}.{inner['key']}"} for inner in environment_changes(old, new)]
        elif old != new:
            changes.append({"key": key, "before": old, "after": new})
    return changes


def commits_link(environment: Mapping[str, Any], good: str, bad: str) -> str | None:
    """The page of the run's `repository` that lists the commits after `good` up to `bad`."""
    repository = environment.get("repository")
    if good == bad or not isinstance(repository, str) or not re.fullmatch(r"https?://[\w.:~%/-]+", repository, re.A):
        return None
    host, root = urlsplit(repository).netloc, repository.rstrip("/").removesuffix(".git")
    good, bad = quote(good, safe=""), quote(bad, safe="")
    if "bitbucket" in host:
        return f"{root}/branches/compare/{bad}%0D{good}"
    return f"{root}{'/-' if 'gitlab' in host else ''}/compare/{good}...{bad}"
