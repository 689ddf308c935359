#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/random.h"
#include "tests/kernels/compare/compare.h"

#define FENCE ((size_t)1 << 16) /* a whole number of pages, of any size */
#define ROOM ((size_t)1 << 23)

static const sheaf_isa no_vectors = {.name = "scalar"};
const sheaf_kernels scalar_kernels = {.isa = &no_vectors};

static uint64_t counter;

void restart_draws(uint64_t stream) {
    counter = stream << 40;
}

uint64_t draw(uint64_t bound) {
    return sheaf_random_below(1, counter++, bound);
}

void *fenced(size_t slot, size_t size) {
    static char *rooms[FENCED_SLOTS];
    if (!rooms[slot]) {
        char *pages = mmap(NULL, ROOM + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED || mprotect(pages + FENCE, ROOM, PROT_READ | PROT_WRITE) != 0)
            abort();
        rooms[slot] = pages + FENCE;
    }
    if (size > ROOM)
        abort();
    /* All ones is NaN, which shows up any use of what was never written. */
    return memset(rooms[slot] + (draw(4) ? ROOM - size : 0), 0xff, size);
}

static float draw_float(filling kind) {
    static const float awkward[] = {0,     -0.0F,   1,        -1,      INFINITY, -INFINITY,
                                    NAN,   FLT_MAX, -FLT_MAX, FLT_MIN, 1e-40F,   -1e-45F,
                                    88.7F, 88.8F,   -87.5F,   -103.5F, -104.5F,  20};
    if (kind == WHOLE)
        return (float)draw(9) - 4;
    if (kind == AWKWARD && draw(2))
        return awkward[draw(SHEAF_COUNT(awkward))];
    return (float)draw(1 << 24) * 0x1p-20F - 8;
}

float *fenced_floats(size_t slot, size_t count, filling kind) {
    float *numbers = fenced(slot, count * sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = draw_float(kind);
    return numbers;
}

static int64_t rank_of(float x) {
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits < 0 ? -1 - (int64_t)(bits & INT32_MAX) : bits;
}

uint64_t floats_apart(float a, float b) {
    if (isnan(a) || isnan(b))
        return isnan(a) && isnan(b) ? 0 : UINT64_MAX;
    return (uint64_t)llabs(rank_of(a) - rank_of(b));
}

bool differs(const sheaf_kernels *kernels, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", sheaf_kernels_isa(kernels));
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}
