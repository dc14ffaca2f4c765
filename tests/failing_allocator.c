/* Preloaded, this fails one allocation of the engine's, or of an array that the engine makes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stddef.h>
#include <string.h>

long countdown; /* the allocation that brings it to 0 fails */

static int lies_in(void *address, const char *path) {
    Dl_info in;
    return dladdr(address, &in) && strstr(in.dli_fname, path);
}

/* Only Arena's arrays: NumPy itself does not survive the failure of each of its buffers. */
static int is_arena(void *caller) {
    void *frames[10];
    if (!lies_in(caller, "_multiarray_umath")) return 0;
    for (int n = backtrace(frames, 10); n--;)
        if (lies_in(frames[n], "simkern/_engine/memory.")) return 1;
    return 0;
}

static int fails(void *caller) {
    return countdown > 0 && (lies_in(caller, "simkern/_engine/") || is_arena(caller)) &&
           __atomic_sub_fetch(&countdown, 1, __ATOMIC_RELAXED) == 0;
}

#define REPLACE(name, parameters, arguments)                               \
    void *name parameters {                                                \
        static void *(*real)parameters;                                    \
        if (!real) real = dlsym(RTLD_NEXT, #name);                         \
        return fails(__builtin_return_address(0)) ? NULL : real arguments; \
    }

REPLACE(malloc, (size_t size), (size))
REPLACE(calloc, (size_t n, size_t size), (n, size))
REPLACE(realloc, (void *old, size_t size), (old, size))
