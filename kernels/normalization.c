/* Chooses the kernel of a normalization, and shares its blocks among a parallel pool. */
#include "kernels/normalization.h"

#include "base/least.h"
#include "kernels/isa.h"

enum {
    PIECE_ELEMENTS = 16384,
    MOST_PIECES = 64,
    LEAST_PIECE_ROWS = 16, /* so that the pieces' sums are small beside the tensor */
    ELEMENTS_PER_COST = 4
};

/* Joins adjacent axes of one kind. Fails if the runs that are averaged over are too many. */
static bool join_axes(const sheaf_normalization *all, sheaf_group_layout *out) {
    size_t runs[] = {1, 1, 1, 1}, run = 0;
    for (size_t axis = all->rank; axis-- > 0;) {
        if (all->sizes[axis] == 1)
            continue;
        run += run % 2 == (all->axes >> axis & 1);
        if (run == 4)
            return false;
        runs[run] *= (size_t)all->sizes[axis];
    }
    *out = runs[2] == 1 ? (sheaf_group_layout){runs[1], 1, 1, runs[0]}
                        : (sheaf_group_layout){runs[3], runs[2], runs[1], runs[0]};
    return true;
}

/* Whether the vector kernel serves, and if so its layout, which has the `channels` if any. */
static bool find_layout(const sheaf_kernels *kernels, const sheaf_normalization *all,
                        sheaf_group_layout *out) {
    size_t channels = all->channels;
    if (all->dtype != SHEAF_FLOAT32 || !kernels->isa->normalization || !join_axes(all, out))
        return false;
    if (channels && out->rows == 1 && out->width % channels == 0)
        *out = (sheaf_group_layout){out->blocks, out->width / channels, 1, channels};
    else if (channels && out->rows == 1 && channels % out->width == 0)
        *out = (sheaf_group_layout){out->blocks * out->width / channels, 1, channels / out->width,
                                    out->width};
    return !channels || channels == out->groups * out->width;
}

bool sheaf_normalization_fuses(const sheaf_kernels *kernels, const sheaf_normalization *all) {
    sheaf_group_layout layout;
    return find_layout(kernels, all, &layout);
}

/* Each piece has sums of its own, which follow the scratch of the calling thread. */
typedef struct division {
    const sheaf_normalization_kernel *kernel;
    const sheaf_normalization *all;
    sheaf_group_layout layout;
    size_t elements, pieces, scratch_size;
    float *sums;
} division;

static bool divide(const sheaf_kernels *kernels, const sheaf_normalization *all, division *out) {
    sheaf_group_layout layout;
    if (!find_layout(kernels, all, &layout))
        return false;
    size_t rows = layout.blocks * layout.rows, elements = rows * layout.groups * layout.width;
    size_t pieces = least(least(layout.blocks, MOST_PIECES), elements / PIECE_ELEMENTS);
    pieces = all->channels ? least(pieces, rows / LEAST_PIECE_ROWS) : pieces;
    const sheaf_normalization_kernel *kernel = kernels->isa->normalization;
    *out = (division){kernel,
                      all,
                      layout,
                      elements,
                      pieces ? pieces : 1,
                      .scratch_size = kernel->scratch_size(layout)};
    return true;
}

size_t sheaf_normalization_scratch(const sheaf_kernels *kernels, const sheaf_normalization *all) {
    division work;
    if (!divide(kernels, all, &work))
        return sheaf_scalar_normalization_scratch(all);
    return work.scratch_size + work.pieces * 2 * all->channels * sizeof(float);
}

static void run_pieces(const void *state, size_t first, size_t end, void *scratch) {
    const division *work = state;
    size_t blocks = work->layout.blocks, length = 2 * work->all->channels;
    for (size_t piece = first; piece < end; piece++) {
        float *sums = work->sums ? work->sums + piece * length : NULL;
        if (sums)
            sheaf_paced_clear(sums, length * sizeof *sums);
        work->kernel->run(work->all, work->layout, piece * blocks / work->pieces,
                          (piece + 1) * blocks / work->pieces, sums, scratch);
    }
}

void sheaf_normalize(const sheaf_kernels *kernels, const sheaf_normalization *all, void *scratch,
                     sheaf_parallel_pool *pool) {
    division work;
    if (!divide(kernels, all, &work)) {
        sheaf_scalar_normalize(all, scratch);
        return;
    }
    work.sums = all->sums ? (float *)((char *)scratch + work.scratch_size) : NULL;
    sheaf_parallel_for blocks = {run_pieces,
                                 &work,
                                 work.pieces,
                                 work.scratch_size,
                                 work.elements / ELEMENTS_PER_COST,
                                 .slowness = 7,
                                 .pacing = SHEAF_PACED};
    sheaf_parallel_for_run(pool, &blocks, scratch);
    if (all->sums)
        sheaf_reduction_find(kernels, SHEAF_REDUCE_SUM, SHEAF_FLOAT32)(
            1, work.pieces, 2 * all->channels, all->sums, work.sums);
}
