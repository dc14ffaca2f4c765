"""The benchmark suite; harness.py says how a race is declared."""

import os
from pathlib import Path

# Some peers bundle an OpenBLAS that takes a new CPU for an old one. This must precede its loading.
_CPU = Path("/proc/cpuinfo")
if os.environ.get("SIMKERN_ISA") == "avx2":  # hold faiss to it too
    os.environ |= {"FAISS_SIMD_LEVEL": "AVX2", "OPENBLAS_CORETYPE": "Haswell"}
elif _CPU.exists() and "avx512vl" in _CPU.read_text():
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
