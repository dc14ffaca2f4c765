"""Builds the engine once, and each family of kernels once per instruction set."""

import os
import platform
import runpy
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ENGINE = Path("simkern/_engine")
KERNELS = Path("simkern/_kernels")
GENERATED = Path("build/generated")
TARGETS = runpy.run_path(str(KERNELS / "targets.py"))

if sys.platform == "darwin":  # a universal Python would build each kernel for both of its CPUs
    MACHINE = os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}").split()[-1]
else:
    MACHINE = sysconfig.get_platform().rpartition("-")[2]
MSVC = sys.platform == "win32"
# A second libomp beside PyTorch's or scikit-learn's crashes, so macOS uses Python threads.
OPENMP = os.environ.get("SIMKERN_OPENMP", "0" if sys.platform == "darwin" else "1") == "1"
# Contraction into FMAs would make exact scores depend on the instruction set.
COMMON_FLAGS = (
    ["/O2", "/fp:precise", "/D_USE_MATH_DEFINES"]
    if MSVC
    else ["-O3", "-g0", "-fno-wrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
)
# For `make sanitize`. The sanitizers' checks make -O3 very slow to compile.
SANITIZERS = ["-fsanitize=address,undefined"] if os.environ.get("SIMKERN_SANITIZE") == "1" else []
if SANITIZERS:
    COMMON_FLAGS += [*SANITIZERS, "-O1", "-g1", "-fno-omit-frame-pointer"]
# GCC keeps a tile in registers only if it may unroll the loops over it whole. Clang ignores this.
# The sets family goes without it, since its loops vectorise only if they are not unrolled first.
TILE_FLAGS = [] if MSVC else ["--param=max-completely-peeled-insns=1000"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "binding": False,  # no compiled function is public, and this saves a fifth of the code
    "freethreading_compatible": True,
}


def engine_extension(source: Path) -> Extension:
    threaded = OPENMP and source.stem == "tasks"
    openmp = ["/openmp" if MSVC else "-fopenmp"] if threaded else []
    return Extension(
        f"simkern._engine.{source.stem}",
        [str(source)],
        include_dirs=[str(ENGINE), np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        depends=[str(header) for header in ENGINE.glob("*.h")],
        extra_compile_args=COMMON_FLAGS + openmp,
        extra_link_args=[] if MSVC else openmp + SANITIZERS,
    )


def kernel_extension(name: str, family, isa) -> Extension:
    """One family for one instruction set, built from a one-line stub of its own name."""
    stub = GENERATED / f"{name}_{isa.name}.pyx"
    text = f'include "{family.source}"\n'
    if not stub.exists() or stub.read_text() != text:
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(text)
    flags = COMMON_FLAGS if name == "sets" else COMMON_FLAGS + TILE_FLAGS
    macros = (f"SIMKERN_{isa.header.upper()}", *isa.macros, *family.macros)
    return Extension(
        f"simkern._kernels.{stub.stem}",
        [str(stub)],
        include_dirs=[str(KERNELS)],
        define_macros=[(macro, None) for macro in macros],
        depends=[str(KERNELS / "simd" / f"{name}.h") for name in ("simd", "exponents", isa.header)],
        extra_compile_args=[*flags, *(isa.msvc_flags if MSVC else isa.gcc_flags)],
        extra_link_args=SANITIZERS,
    )


class ParallelBuild(build_ext):
    def run(self) -> None:
        if self.editable_mode:
            # Not a temporary folder, so that later builds in place find what is up to date.
            self.build_lib = self.get_finalized_command("build").build_platlib
        super().run()

    def build_extensions(self) -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self.build_extension, self.extensions))


extensions = [engine_extension(source) for source in sorted(ENGINE.glob("*.pyx"))] + [
    kernel_extension(name, family, isa)
    for name, family in TARGETS["FAMILIES"].items()
    for isa in TARGETS["isas_of"](MACHINE)
    if isa.name in family.isas
]

if __name__ == "__main__":  # cythonize's worker processes import this file
    setup(
        ext_modules=cythonize(
            extensions,
            build_dir="build/cython",
            include_path=[".", str(KERNELS)],
            compiler_directives=DIRECTIVES,
            nthreads=0 if MSVC else os.cpu_count(),
        ),
        cmdclass={"build_ext": ParallelBuild},
    )
