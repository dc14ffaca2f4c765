"""Fails unless the installed simkern has all that a release must: every kernel, and its threads."""

import platform
import sys
import sysconfig
from importlib.util import find_spec

import simkern
from simkern._kernels.targets import FAMILIES, isas_of, module_of

info, isas = simkern.info(), isas_of(platform.machine())
modules = sorted({module_of(family, isa) for family in FAMILIES for isa in isas})
faults = [f"{module} is missing" for module in modules if find_spec(module) is None]
if info["isa"] == "portable":
    faults.append("no vector instruction set is in use")
if info["openmp"] != (sys.platform != "darwin"):
    faults.append("OpenMP must be on everywhere but on macOS, and off there")
if sysconfig.get_config_var("Py_GIL_DISABLED") and sys._is_gil_enabled():
    faults.append("importing simkern has enabled the GIL")
print(info)
sys.exit("\n".join(faults) or 0)
