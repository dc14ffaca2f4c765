"""Inner loops, compiled once per instruction set. They start no threads and allocate nothing.

``targets.py`` lists the families and the instruction sets each is built for. A family is a
``.pxi`` file that fills a struct of function pointers and exports it as the capsule ``table``.
The loops are written once, against the vector operations that ``simd.pxd`` names and a header
in ``simd/`` defines.
"""
