from simkern._engine.corpus cimport Corpus
from simkern._engine.rows cimport Rows


cdef tuple nearest_of_few(Corpus corpus, Rows x, Py_ssize_t k, n_threads, bint progress)
