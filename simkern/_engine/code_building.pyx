"""Builds Y's panels of bytes.

Rows are rounded in a *frame*: less a centre and times a gain, both from a sample, so that typical
rows have a length near 1 wherever the data lie. For Manhattan the gain sets one grid for all.
Column weights are part of the frame, so the screens never see them. Nor do they see the rotation
that rows with a few large values are given.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, NAN, fabs, hypot, log, rint, sqrt
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from simkern._engine.basis cimport Basis, count_directions, has_few_directions, learn_basis
from simkern._engine.codes cimport (
    Encoder, EncoderState, Rounded, code_pair_cost, make_encoder, projected_cost
)
from simkern._engine.memory cimport Arena, ceil_div, round_up
from simkern._engine.metric cimport UNIT
from simkern._engine.rows cimport confirm, span_of
from simkern._engine.sample cimport Sample, power_of_two_below, sample_rows
from simkern._engine.tasks cimport OK, REFUTED, Job, Status, count_workers
from simkern._kernels.tables cimport *

cdef enum:
    LEAST_COLUMNS_FOR_LENGTHS = 96  # below it, a fourth number per row is not worth its memory
    TASK_VALUES = 1 << 17


cdef double fit_grid(Sample sample, const double* weights, double* centre) noexcept:
    """Centre each column's range, without the outlying rows, and return the gain of a grid of
    256 steps that spans the widest. Whole numbers that fit the grid fall on it."""
    cdef double widest = 0, low, high, value, far = 9 * sample.typical_radius ** 2
    cdef bint whole = not weights
    cdef Py_ssize_t i, k
    for k in range(sample.n_columns):
        low, high = INFINITY, -INFINITY
        for i in range(sample.n_rows):
            if sample.squared_radii[i] <= far:
                value = sample.rows[i * sample.stride + k]
                low, high = min(low, value), max(high, value)
                whole &= value == rint(value)
        centre[k] = 0.5 * (low + high)
        widest = max(widest, (high - low) * (weights[k] if weights else 1))
    if whole and widest <= 255:
        for k in range(sample.n_columns):
            centre[k] = rint(centre[k] + 0.25)
        return 1
    return <float>(255 / widest) if 1e-30 < widest < 1e30 else power_of_two_below(255 / widest)


cdef bint has_peaks(Sample sample, const double* stretches) noexcept:
    """Whether a row's largest value, which sets its scale and so its error, is well beyond that of
    a normal row. Mixed columns are about normal."""
    cdef Py_ssize_t i, k, width = sample.n_columns
    cdef double peak, total = 0
    if width < 2 * MIXED_COLUMNS:
        return False
    for i in range(sample.n_rows):
        peak = 0
        for k in range(width):
            peak = max(peak, (stretches[k] if stretches else 1) * fabs(
                sample.rows[i * sample.stride + k] - sample.centre[k]
            ))
        total += peak / sqrt((sample.squared_radii[i] or 1) / width)
    return total > 1.12 * sample.n_rows * (sqrt(2 * log(2.0 * width)) - 0.5)


cdef void choose_frame(Codes codes, Rows y, Sample sample) except *:
    cdef Metric metric = codes.metric
    cdef bint manhattan = metric.terms.step == ABSOLUTE_DIFFERENCE
    cdef Py_ssize_t k
    cdef double* centre = <double*>codes.arena.take(metric.n_columns * sizeof(double))
    cdef double radius = sample.typical_radius or 1
    cdef double offset = 0
    cdef const double* weights = <const double*>metric.terms.weights
    if manhattan:
        codes.frame = Frame(centre, fit_grid(sample, weights, centre), weights)
    else:
        codes.frame = Frame(centre, power_of_two_below(1 / radius), metric.root_weights())
        codes.typical_length = radius * codes.frame.gain
        memcpy(centre, sample.centre, metric.n_columns * sizeof(double))
    for k in range(metric.n_columns):
        offset = offset + abs(centre[k]) if manhattan else hypot(offset, centre[k])

    # Float32 blurs a direction by the precision, and any other row by a rounding of the centre.
    if metric.is_angular():
        codes.narrow = metric.form == UNIT and radius > 0.01 and 1e-8 < y.most < 1e12
        codes.blur = codes.frame.gain * (codes.precision if codes.narrow else 1e-13)
    else:
        codes.narrow = offset < 300 * radius and offset < 1e37 and not weights
        codes.blur = codes.frame.gain * offset * FLT_EPSILON + 1e-9 if codes.narrow else 0
    for k in range(metric.n_columns if codes.narrow else 0):
        centre[k] = <float>centre[k]


cdef struct Builder:
    EncoderState* state
    uint32_t* panel  # for codes on their way to becoming rows
    double error_per_scale
    double projected_error_per_scale
    char padding[96]


cdef class BuildCodes(Job):
    cdef Codes codes
    cdef Encoder encoder
    cdef Builder* builders
    cdef Py_ssize_t task_rows

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        cdef Span rows = span_of(task, self.task_rows, self.codes.n_rows)
        cdef Py_ssize_t start, n_lanes = self.codes.floats.n_lanes
        for start from rows.start <= start < rows.start + rows.count by n_lanes:
            self.encode(
                &self.builders[worker], self.codes,
                Span(start, min(n_lanes, self.codes.n_rows - start)),
            )
        if self.encoder.packer.rows.is_presumed and has_wild_row(self.codes, rows):
            return REFUTED
        return OK

    cdef inline void encode(self, Builder* builder, Codes codes, Span rows) noexcept nogil:
        cdef Block panel = Block(builder.panel, codes.floats.panel_rows, codes.n_words, rows.count)
        cdef Rounded rounded[16]
        if codes.projected is None:
            self.encoder.encode(builder.state, rows, place_in_panels(codes, rows.start), rounded)
            record(codes, rows, rounded, &builder.error_per_scale)
        else:
            self.encoder.encode(builder.state, rows, builder.panel, rounded)
            record(codes, rows, rounded, &builder.error_per_scale)
            codes.floats.transpose(&panel, codes.words + rows.start * codes.n_words, codes.n_words)
            self.encoder.project(
                builder.state, builder.panel, rows.count,
                place_in_panels(codes.projected, rows.start), rounded,
            )
            record(codes.projected, rows, rounded, &builder.projected_error_per_scale)


cdef inline bint has_wild_row(Codes codes, Span rows) noexcept nogil:
    """A row with a value that is not finite is always wild."""
    cdef Findings found = Findings(INFINITY, 0, True, False)
    codes.floats.survey(codes.errors + rows.start, rows.count, &found)
    return not found.finite


cdef inline uint32_t* place_in_panels(Codes codes, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t lane = row % codes.floats.panel_rows
    return codes.words + (row - lane) * codes.n_words + lane


cdef inline void record(
    Codes codes, Span rows, const Rounded* row, double* error_per_scale
) noexcept nogil:
    cdef double term, precision = codes.precision
    cdef double clipping
    cdef float error
    cdef Py_ssize_t j
    for j in range(rows.start, rows.start + rows.count):
        clipping = 0 if codes.scales or row.error == INFINITY else row.length * (1 + 2 * precision)
        error = (row.error + clipping) * (1 + FLT_EPSILON)  # rounded up
        if not codes.scales:
            term = row.code_sum + error
        elif codes.metric.is_dot():
            term = sqrt(row.length) * (1 + precision) + 1e-15
        else:
            term = row.code_length * (1 - 2 * precision) - <double>error * error * (1 + precision)
        codes.terms[j], codes.errors[j] = term if error < INFINITY else NAN, error
        if codes.scales:
            codes.scales[j] = row.scale
            if error_per_scale[0] * row.scale < error < INFINITY:
                error_per_scale[0] = error / row.scale
        if codes.lengths:
            codes.lengths[j] = row.length
        row += 1


cdef Codes new_codes(Metric metric, Rows y, Sample sample, Py_ssize_t width):
    cdef Codes codes = Codes.__new__(Codes)
    codes.metric = metric
    # The kernel's sums, and 48 roundings.
    codes.precision = (56 + metric.n_columns / 128.0) * FLT_EPSILON
    codes.allocate(y.view.n_rows, ceil_div(width, 4), MAX_PANEL_ROWS)
    choose_frame(codes, y, sample)
    codes.errors = codes.new_column(y.view.n_rows)
    if metric.terms.step != ABSOLUTE_DIFFERENCE:
        codes.scales = codes.new_column(y.view.n_rows)
    return codes


cdef Basis choose_basis(Metric metric, Rows y, Sample sample, Projection projection, n_threads):
    if projection == NEVER or metric.is_dot() or metric.terms.step == ABSOLUTE_DIFFERENCE:
        return None
    if metric.terms.weights or not count_directions(metric.n_columns):
        return None
    if projection != ALWAYS and not has_few_directions(sample):
        return None
    confirm(y, n_threads)
    cdef Basis basis = learn_basis(metric, y, n_threads)
    if basis is None or projection == ALWAYS:
        return basis
    return None if projected_cost(basis) > 0.8 * code_pair_cost(metric.n_columns) else basis


cdef Codes build_codes(Metric metric, Rows y, Projection projection, n_threads):
    """None if the sample shows no frame for them."""
    cdef BuildCodes job = BuildCodes.__new__(BuildCodes)
    cdef Py_ssize_t n_rows = y.view.n_rows, width = metric.n_columns
    cdef bint manhattan = metric.terms.step == ABSOLUTE_DIFFERENCE
    cdef Sample sample = sample_rows(metric, y, 256 if manhattan else 64)
    cdef Builder builder
    cdef int worker
    if sample is None:
        return None
    cdef Codes codes = new_codes(metric, y, sample, width)
    if not (manhattan or metric.is_dot()) and width >= LEAST_COLUMNS_FOR_LENGTHS:
        codes.lengths = codes.new_column(n_rows)
    codes.basis = choose_basis(metric, y, sample, projection, n_threads)
    if codes.basis is not None:
        codes.projected = new_codes(metric, y, sample, codes.basis.words.n_rows)
    elif not manhattan:
        codes.mixed = has_peaks(sample, codes.frame.stretches)

    job.codes, job.encoder = codes, make_encoder(codes, y, False)
    job.n_workers = count_workers(n_threads, n_rows * (10 + 0.4 * width))
    # Long tasks keep two workers from clearing the same page of the codes.
    job.task_rows = round_up(
        max(TASK_VALUES // width, min(n_rows // (8 * job.n_workers), 64 * TASK_VALUES // width)),
        MAX_PANEL_ROWS,
    )
    job.n_tasks = ceil_div(n_rows, job.task_rows)
    cdef Arena arena = job.encoder.packer.arena
    job.builders = <Builder*>arena.zeros(job.n_workers * sizeof(Builder))
    for worker in range(job.n_workers):
        job.builders[worker].state = job.encoder.new_state()
        if codes.projected is not None:
            job.builders[worker].panel = <uint32_t*>arena.zeros(4 * codes.n_words * MAX_PANEL_ROWS)
    job.run()
    for builder in job.builders[:job.n_workers]:
        codes.error_per_scale = max(codes.error_per_scale, builder.error_per_scale)
        if codes.projected is not None:
            codes.projected.error_per_scale = max(
                codes.projected.error_per_scale, builder.projected_error_per_scale
            )
    return codes
