"""The kernel tables of the instruction set in use."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from importlib import import_module

cdef dict modules = {}
cdef dict tables = {}
cdef const FloatKernels* float_tables[2]  # which every call asks for many times


def use_modules(dict module_of_family):
    """Name the module for each family. One is imported when it is first needed."""
    modules.update(module_of_family)
    tables.clear()
    float_tables[0] = float_tables[1] = NULL


cdef const void* kernel_table(str family) except NULL:
    if family not in tables:
        tables[family] = import_module(modules[family]).table
    return PyCapsule_GetPointer(tables[family], NULL)


cdef const FloatKernels* float_kernels(bint single) except NULL:
    cdef int which = 1 if single else 0
    if not float_tables[which]:
        float_tables[which] = <const FloatKernels*>kernel_table("float32" if single else "float64")
    return float_tables[which]
