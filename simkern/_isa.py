"""Chooses the instruction set, at import, from the CPU and ``SIMKERN_ISA``."""

import os
import platform
from typing import TypedDict

from simkern._engine import cpu, dispatch, tasks
from simkern._kernels.targets import FAMILIES, isas_of
from simkern._version import __version__

_features = cpu.usable_features()
USABLE = tuple(isa.name for isa in isas_of(platform.machine()) if _features >= set(isa.features))
_current = ""


def use(name: str) -> None:
    """Switch every kernel family to an instruction set. No call may be running."""
    global _current
    if name not in USABLE:
        raise ValueError(f"SIMKERN_ISA must be one of {', '.join(USABLE)} here, not {name!r}")
    downward = USABLE[USABLE.index(name) :: -1]
    dispatch.use_modules(
        {
            family: f"simkern._kernels.{family}_{next(i for i in downward if i in built.isas)}"
            for family, built in FAMILIES.items()
        }
    )
    _current = name


class Info(TypedDict):
    version: str
    isa: str
    isas: list[str]
    openmp: bool
    n_threads: int


def info() -> Info:
    """Describe this installation.

    Returns
    -------
    dict
        ``version``; ``isa``, the instruction set in use; ``isas``, those usable on this CPU,
        from the lowest up; ``openmp``, whether threads come from OpenMP rather than Python; and
        ``n_threads``, what ``n_threads=None`` means at this moment.
    """
    return Info(
        version=__version__,
        isa=_current,
        isas=list(USABLE),
        openmp=tasks.OPENMP,
        n_threads=tasks.default_threads(),
    )


use(os.environ.get("SIMKERN_ISA", "").lower() or USABLE[-1])
