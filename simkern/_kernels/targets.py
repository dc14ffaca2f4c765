"""The instruction sets and the kernel families built for them; setup.py reads this too."""

from typing import NamedTuple


class Isa(NamedTuple):
    name: str
    header: str  # in simd/
    features: tuple[str, ...] = ()  # as GCC's -m flags and the CPU check both spell them
    msvc_flags: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()

    @property
    def gcc_flags(self) -> tuple[str, ...]:
        return tuple(f"-m{feature}" for feature in self.features)


class Family(NamedTuple):
    source: str
    isas: tuple[str, ...]  # the levels that change it; any other uses the nearest one below
    macros: tuple[str, ...] = ()


_AVX2 = ("popcnt", "bmi", "bmi2", "fma", "avx2")
_AVX512 = (*_AVX2, "avx512f", "avx512dq", "avx512bw", "avx512vl")
_VNNI = (*_AVX512, "avx512vnni")

PORTABLE = Isa("portable", "portable")
# Each level includes the ones before it.
X86_LEVELS = (
    Isa("avx2", "avx2", _AVX2, ("/arch:AVX2",)),
    Isa("avx512", "avx512", _AVX512, ("/arch:AVX512",)),
    Isa("avx512_vnni", "avx512", _VNNI, ("/arch:AVX512",), ("SIMKERN_VNNI",)),
    Isa(
        "avx512_popcnt",
        "avx512",
        (*_VNNI, "avx512vpopcntdq"),
        ("/arch:AVX512",),
        ("SIMKERN_VNNI", "SIMKERN_VECTOR_POPCOUNT"),
    ),
)

_BASE_LEVELS = ("portable", "avx2", "avx512")
FAMILIES = {
    "float32": Family("floats.pxi", _BASE_LEVELS),
    "float64": Family("floats.pxi", _BASE_LEVELS, ("SIMKERN_FLOAT64",)),
    "sets": Family("sets.pxi", _BASE_LEVELS),
    "text": Family("text.pxi", _BASE_LEVELS),
    "integers": Family("integers.pxi", (*_BASE_LEVELS, "avx512_vnni", "avx512_popcnt")),
}


def isas_of(machine: str) -> tuple[Isa, ...]:
    """The instruction sets built for a ``platform.machine()``, from the lowest up."""
    return (PORTABLE, *(X86_LEVELS if machine.lower() in ("x86_64", "amd64") else ()))
