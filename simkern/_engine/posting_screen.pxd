from simkern._engine.collector cimport Collector
from simkern._engine.lists cimport Desk
from simkern._engine.memory cimport Arena, Buffer
from simkern._engine.postings cimport Listing, PostingBlock, Postings
from simkern._engine.scorer cimport Scorer
from simkern._engine.screen cimport Screen
from simkern._engine.tasks cimport Status


# One worker, and the queries and the block of Y that it is at.
cdef struct Reader:
    Desk* desk
    Listing listing
    const PostingBlock* block
    Buffer room  # for what the block holds of the queries' columns


cdef class PostingScreen(Screen):
    cdef Scorer scorer  # of listed rows
    cdef Arena arena
    cdef const PostingBlock* blocks
    cdef Reader** readers
    cdef int n_readers

    cdef int bind(self, Scorer scorer, Postings postings) except -1
    cdef Reader* new_reader(self) except NULL
    cdef Status scan_block(self, Reader* reader, Collector collector) noexcept nogil
