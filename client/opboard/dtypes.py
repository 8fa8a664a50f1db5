"""One name for each dtype: torch's."""

from functools import lru_cache

_SPELLINGS = {
    "float64": "double fp64 f64",
    "float32": "float fp32 f32 single",
    "float16": "half fp16 f16",
    "bfloat16": "bf16 bfloat",
    "float8_e4m3fn": "fp8_e4m3fn fp8_e4m3 e4m3 e4m3fn f8e4m3fn",
    "float8_e5m2": "fp8_e5m2 e5m2 f8e5m2",
    "float8_e4m3fnuz": "",
    "float8_e5m2fnuz": "",
    "complex128": "cdouble c128",
    "complex64": "cfloat c64",
    "complex32": "chalf c32",
    "int64": "long i64",
    "int32": "int i32",
    "int16": "short i16",
    "int8": "i8",
    "int4": "i4",
    "uint64": "u64",
    "uint32": "u32",
    "uint16": "u16",
    "uint8": "u8 byte",
    "bool": "boolean",
    "qint32": "",
    "qint8": "",
    "quint8": "",
    "quint4x2": "",
}

DTYPES = tuple(_SPELLINGS)
ALIASES = {alias: name for name, aliases in _SPELLINGS.items() for alias in (name, *aliases.split())}
_NAMESPACES = ("torch", "np", "numpy", "paddle")


@lru_cache(maxsize=1024)
def canonical_dtype(name: str) -> str:
    """`bf16`, `half`, `FP32` and `torch.float16` by torch's names. A vendor's own dtype keeps its name."""
    namespace, _, rest = name.strip().partition(".")
    bare = rest if rest and namespace.lower() in _NAMESPACES else name.strip()
    return ALIASES.get(bare.lower(), bare)
