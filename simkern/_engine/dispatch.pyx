"""The kernel tables of the instruction set in use."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from importlib import import_module

cdef dict modules = {}
cdef dict tables = {}


def use_modules(dict module_of_family):
    """Name the module for each family. One is imported when it is first needed."""
    modules.update(module_of_family)
    tables.clear()


cdef const void* kernel_table(str family) except NULL:
    if family not in tables:
        tables[family] = import_module(modules[family]).table
    return PyCapsule_GetPointer(tables[family], NULL)
