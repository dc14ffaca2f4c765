"""The instruction sets and the kernel families built for them; setup.py reads this too."""

from typing import NamedTuple


class Isa(NamedTuple):
    name: str
    base: "Isa | None"  # the level that it adds to
    header: str  # in simd/
    features: tuple[str, ...] = ()  # all that it needs, as cpu.pyx spells them
    gcc_flags: tuple[str, ...] = ()
    msvc_flags: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()


class Family(NamedTuple):
    source: str
    isas: tuple[str, ...]  # the levels that change it; any other uses its base's module
    macros: tuple[str, ...] = ()


def _x86(name: str, base: Isa, header: str, added: str, *macros: str) -> Isa:
    features = (*base.features, *added.split())
    gcc_flags = tuple(f"-m{feature}" for feature in features)
    msvc_flags = (f"/arch:{header.upper()}",)
    return Isa(name, base, header, features, gcc_flags, msvc_flags, (*base.macros, *macros))


_DOT = "SIMKERN_DOT_PRODUCT"

PORTABLE = Isa("portable", None, "portable")
AVX2 = _x86("avx2", PORTABLE, "avx2", "popcnt bmi bmi2 fma avx2")
AVX2_VNNI = _x86("avx2_vnni", AVX2, "avx2", "avxvnni", _DOT)
AVX512 = _x86("avx512", AVX2, "avx512", "avx512f avx512dq avx512bw avx512vl")
AVX512_VNNI = _x86("avx512_vnni", AVX512, "avx512", "avx512vnni", _DOT)
AVX512_POPCNT = _x86(
    "avx512_popcnt", AVX512_VNNI, "avx512", "avx512vpopcntdq", "SIMKERN_VECTOR_POPCOUNT"
)
# GCC's first scheduling pass, which is on for Arm, hoists so much that a tile spills.
NEON = Isa("neon", PORTABLE, "neon", ("neon",), ("-fno-schedule-insns",))
NEON_DOT = Isa(
    "neon_dot",
    NEON,
    "neon",
    (*NEON.features, "dotprod"),
    (*NEON.gcc_flags, "-march=armv8.2-a+dotprod"),
    macros=(_DOT,),
)

# From the slowest up. A CPU may have a later one and lack an earlier: Zen 4 has no AVX-VNNI.
X86 = (AVX2, AVX2_VNNI, AVX512, AVX512_VNNI, AVX512_POPCNT)
ARM = (NEON, NEON_DOT)
ISAS = (PORTABLE, *X86, *ARM)

_BASE_LEVELS = ("portable", "avx2", "avx512", "neon")
FAMILIES = {
    "float32": Family("floats.pxi", _BASE_LEVELS),
    "float64": Family("floats.pxi", _BASE_LEVELS, ("SIMKERN_FLOAT64",)),
    "sets": Family("sets.pxi", _BASE_LEVELS),
    "rounded": Family("rounded.pxi", _BASE_LEVELS),
    "text": Family("text.pxi", _BASE_LEVELS),
    "integers": Family("integers.pxi", tuple(isa.name for isa in ISAS)),
}


def isas_of(machine: str) -> tuple[Isa, ...]:
    """The instruction sets built for a machine, under any system's name for it."""
    levels = {"x86_64": X86, "amd64": X86, "aarch64": ARM, "arm64": ARM}
    return (PORTABLE, *levels.get(machine.lower(), ()))


def module_of(family: str, isa: Isa) -> str:
    while isa.base and isa.name not in FAMILIES[family].isas:
        isa = isa.base
    return f"simkern._kernels.{family}_{isa.name}"
