"""What the screens that read postings share: their workers, and the walk through Y's blocks."""

from libc.stdlib cimport free

from simkern._engine.memory cimport ceil_div
from simkern._engine.postings cimport free_listing, list_rows
from simkern._engine.scorer cimport make_scorer
from simkern._engine.tasks cimport OK
from simkern._kernels.tables cimport Span


cdef class PostingScreen(Screen):
    def __dealloc__(self):
        cdef int worker
        for worker in range(self.n_readers):
            free_listing(&self.readers[worker].listing)
            free(self.readers[worker].room.data)

    cdef int bind(self, Scorer scorer, Postings postings) except -1:
        """To the scorer's rows, and to postings that the subclass keeps."""
        self.metric, self.arena = scorer.metric, Arena()
        self.scorer = make_scorer(scorer.metric, scorer.x.rows, scorer.y.rows, True)
        self.blocks, self.y_block = postings.blocks, postings.block_rows
        self.least_x_block = 96
        postings.lend_lengths(self.scorer)
        return 0

    cdef Reader* new_reader(self) except NULL:
        """A zeroed reader, which may be the first field of a struct of the subclass's own."""
        return <Reader*>self.arena.zeros(sizeof(Reader))

    cdef int allocate(self, int n_workers) except -1:
        self.readers = <Reader**>self.arena.take(n_workers * sizeof(Reader*))
        while self.n_readers < n_workers:
            self.readers[self.n_readers] = self.new_reader()
            self.readers[self.n_readers].desk = self.scorer.new_desk()
            self.n_readers += 1
        return 0

    cdef Status scan(self, int worker, Span queries, Span rows, Collector collector) noexcept nogil:
        cdef Reader* reader = self.readers[worker]
        cdef Status status = list_rows(self.scorer, reader.desk, True, queries, &reader.listing)
        cdef Py_ssize_t block, first = rows.start // self.y_block
        for block in range(first, first + ceil_div(rows.count, self.y_block)):
            if status != OK or collector.abandoned:
                break
            reader.block = &self.blocks[block]
            status = self.scan_block(reader, collector)
        return status

    cdef Status scan_block(self, Reader* reader, Collector collector) noexcept nogil:
        """Offer each listed query the rows of the reader's block that might be answers."""
        return OK
