"""The task loop: the one place where threads start.

A job is a number of independent *tasks*, each a sequence of short *steps*. A worker claims a
task and takes its steps in order, so it can keep state between them. Workers run in *waves*:
when a wave's time is up each stops after its current step, and the calling thread answers
signals and reports progress before the next.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
    PyThread_type_lock,
)
from cython.parallel cimport prange

import os
from numbers import Integral

from simkern._cores import cpu_quota, prepare_team, threads_without_openmp


cdef extern from "platform.h" nogil:
    const bint HAS_OPENMP
    int64_t atomic_increment(int64_t* counter)
    int omp_get_max_threads()
    int omp_get_num_procs()
    int release_openmp_threads()


cdef extern from "<time.h>" nogil:
    struct timespec:
        long tv_sec
        long tv_nsec
    const int TIME_UTC
    int timespec_get(timespec* now, int base)


cdef double WAVE_SECONDS = 0.05
# Waking a thread takes some microseconds, so each must have several times that to do.
cdef double NANOSECONDS_PER_WORKER = 12_000 if HAS_OPENMP else 300_000
cdef int MAX_THREADS = 4096

OPENMP = bool(HAS_OPENMP)

cdef list timings = None


class UnmetConditions(Exception):
    """Input that a job was to check on the way has to be checked, and perhaps tidied, first."""


def default_threads():
    """The OpenMP setting as it is now, capped by the affinity mask and the container's quota."""
    if not HAS_OPENMP:
        return min(threads_without_openmp(), cpu_quota())
    return min(omp_get_max_threads(), omp_get_num_procs(), cpu_quota())


cpdef int count_workers(object n_threads, double nanoseconds) except -1:
    """Check `n_threads`, and return how many to use for work of about this duration."""
    cdef double worthwhile = nanoseconds / NANOSECONDS_PER_WORKER
    if n_threads is not None:
        if type(n_threads) is not int and (
            not isinstance(n_threads, Integral) or isinstance(n_threads, bool)
        ):
            raise TypeError(f"n_threads must be an integer or None, not {n_threads!r}")
        if not 1 <= n_threads <= MAX_THREADS:
            raise ValueError(f"n_threads must be from 1 to {MAX_THREADS}, not {n_threads}")
    if worthwhile < 2:
        return 1
    return <int>min(worthwhile, <double>(default_threads() if n_threads is None else n_threads))


cdef inline double seconds() noexcept nogil:
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef class Job:
    """Subclasses set `n_tasks` and `n_workers`, override `step`, and call `run`."""

    cdef Py_ssize_t n_steps(self, Py_ssize_t task) noexcept nogil:
        return 1

    cdef Status step(self, int worker, Py_ssize_t task, Py_ssize_t step) noexcept nogil:
        """Do a piece of work of, ideally, between ten microseconds and a millisecond."""
        return OK

    cdef int run(self, bint progress=False) except -1:
        cdef int n_workers = max(1, min(self.n_workers, self.n_tasks))
        if timings is not None:
            return run_timed(self, n_workers)
        if HAS_OPENMP and n_workers > 1:
            prepare_team(n_workers)
        self.cursors = <Cursor*>PyMem_Calloc(n_workers, sizeof(Cursor))
        if not self.cursors:
            raise MemoryError
        self.next_task, self.status = 0, OK
        try:
            if progress:
                with progress_bar(self) as bar:
                    run_waves(self, n_workers, bar)
            else:
                run_waves(self, n_workers, None)
        finally:
            PyMem_Free(self.cursors)
        return 0


cdef int raise_for(Status status) except -1:
    if status == OUT_OF_MEMORY:
        raise MemoryError("out of memory for the result or its working space")
    if status == REFUTED:
        raise UnmetConditions
    return 0


def time_tasks(list log):
    """For benchmarks: until this is called with None, run every job on the calling thread, and
    append to `log` its number of workers and the seconds of each of its tasks."""
    global timings
    timings = log


cdef int run_timed(Job job, int n_workers) except -1:
    cdef Py_ssize_t task, step
    cdef double start
    cdef list durations = []
    for task in range(job.n_tasks):
        start = seconds()
        for step in range(job.n_steps(task)):
            raise_for(job.step(task % n_workers, task, step))
        durations.append(seconds() - start)
    timings.append((n_workers, durations))
    return 0


def with_progress(items, bint progress, **options):
    if not progress:
        return items
    from tqdm.auto import tqdm

    return tqdm(items, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", **options)


cdef object progress_bar(Job job):
    cdef Py_ssize_t task, total = 0
    for task in range(job.n_tasks):
        total += job.n_steps(task)
    return with_progress(None, True, total=total)


cdef int run_waves(Job job, int n_workers, bar) except -1:
    cdef int worker
    cdef double start
    cdef Py_ssize_t n_done
    cdef bint unfinished = job.n_tasks > 0
    while unfinished:
        start = seconds()
        if n_workers == 1:
            work_without_gil(job, start, 0)
        elif HAS_OPENMP:
            for worker in prange(n_workers, nogil=True, num_threads=n_workers, schedule="static"):
                work(job, start, worker)
        else:
            work_on_new_threads(job, start, n_workers)

        raise_for(job.status)
        PyErr_CheckSignals()
        unfinished, n_done = job.next_task < job.n_tasks, 0
        for worker in range(n_workers):
            unfinished |= job.cursors[worker].step < job.cursors[worker].n_steps
            n_done += job.cursors[worker].n_done
        if bar is not None:
            bar.update(n_done - bar.n)
    return 0


cdef void work(Job job, double start, int worker) noexcept nogil:
    cdef Cursor* cursor = &job.cursors[worker]
    cdef Status status
    while job.status == OK:
        while cursor.step == cursor.n_steps:
            cursor.task = atomic_increment(&job.next_task)
            if cursor.task >= job.n_tasks:
                return
            cursor.step, cursor.n_steps = 0, job.n_steps(cursor.task)
        status = job.step(worker, cursor.task, cursor.step)
        if status != OK:
            job.status = status
        cursor.step += 1
        cursor.n_done += 1
        if not 0 <= seconds() - start < WAVE_SECONDS:  # the clock may be set back
            return


cdef void work_without_gil(Job job, double start, int worker) noexcept:
    with nogil:
        work(job, start, worker)


cdef struct Thread:
    void* job
    double start
    int worker
    PyThread_type_lock working


cdef int work_on_new_threads(Job job, double start, int n_workers) except -1:
    """One wave without OpenMP. It runs no Python code, so Ctrl-C cannot come between starting a
    thread and waiting for it. In `threading` it can, and can also leave a lock held for good."""
    cdef int worker, n_started = 1  # the caller is the first
    cdef Thread* threads = <Thread*>PyMem_Calloc(n_workers, sizeof(Thread))
    if not threads:
        raise MemoryError
    while n_started < n_workers and start_thread(&threads[n_started], job, start, n_started):
        n_started += 1
    with nogil:
        work(job, start, 0)
        for worker in range(1, n_started):
            PyThread_acquire_lock(threads[worker].working, WAIT_LOCK)
    for worker in range(1, n_workers):
        if threads[worker].working:
            PyThread_release_lock(threads[worker].working)
            PyThread_free_lock(threads[worker].working)
    PyMem_Free(threads)
    if n_started < n_workers:
        raise MemoryError(f"the system has no room for {n_workers} threads; lower n_threads")
    return 0


cdef bint start_thread(Thread* thread, Job job, double start, int worker) noexcept:
    thread[0] = Thread(<void*>job, start, worker, PyThread_allocate_lock())
    if not thread.working:
        return False
    PyThread_acquire_lock(thread.working, WAIT_LOCK)
    return <long>PyThread_start_new_thread(run_thread, thread) != -1


cdef void run_thread(void* argument) noexcept nogil:
    cdef Thread* thread = <Thread*>argument
    work(<Job>thread.job, thread.start, thread.worker)
    PyThread_release_lock(thread.working)


def release_threads():
    release_openmp_threads()
    prepare_team(1)


# A forked child inherits libgomp's pool but none of its threads, and would wait for them forever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=release_threads)
