"""Blocks for a Y too small to fill a vector: the tile takes X for its panels instead, and its
results are transposed. The plan remains the one that was made for Y."""

from simkern._engine.blocks cimport TRIANGLE, Scores
from simkern._engine.memory cimport round_up
from simkern._engine.tasks cimport Status
from simkern._engine.tiles cimport Tiles
from simkern._kernels.tables cimport MAX_PANEL_ROWS, Block, Span


cdef class TurnedTiles(Blocks):
    cdef Tiles tiles

    cdef int allocate(self, int n_workers) except -1:
        Blocks.allocate(self, n_workers)
        self.tiles.x_block = self.tiles.x_strip = self.y_block
        self.tiles.y_block = round_up(self.x_strip, self.tiles.y_packer.lanes.panel_rows)
        return self.tiles.allocate(n_workers)

    cdef void* new_worker(self) except NULL:
        return self.arena.zeros((self.x_strip * self.y_block + MAX_PANEL_ROWS) * sizeof(double))

    cdef Status compute(
        self, int worker, Span x_block, Span x_strip, Span y_block, Scores* scores
    ) noexcept nogil:
        cdef Scores turned
        turned.block.values = turned.destination.rows = NULL
        cdef Status status = self.tiles.compute(worker, y_block, y_block, x_strip, &turned)
        if not scores.block.values:
            scores.block = Block(self.workers[worker], y_block.count, x_strip.count, y_block.count)
        self.kernels.transpose(&turned.block, scores.block.values, scores.block.stride)
        scores.has_suspects = turned.has_suspects
        return status


cdef Blocks turned_tiles(Blocks blocks):
    """Other blocks than tiles are returned as they are."""
    if not isinstance(blocks, Tiles):
        return blocks
    cdef Tiles tiles = blocks
    cdef TurnedTiles self = TurnedTiles.__new__(TurnedTiles)
    self.metric, self.x, self.y, self.tiles = tiles.metric, tiles.x, tiles.y, tiles
    self.scorer, self.arena, self.kernels = tiles.scorer, tiles.arena, tiles.kernels
    self.sums_every_pair = True
    tiles.x, tiles.x_packer, tiles.x_words, tiles.y, tiles.y_packer, tiles.y_words = (
        tiles.y, tiles.y_packer, tiles.y_words, tiles.x, tiles.x_packer, tiles.x_words
    )
    tiles.choose_sizes(TRIANGLE)  # whose blocks are short, as the transposing wants them
    self.x_block, self.x_strip, self.y_block = 8192, tiles.y_piece, self.y.view.n_rows
    self.pair_cost = tiles.pair_cost + (2 + 0.2 * self.metric.n_columns) / self.y_block
    return self
