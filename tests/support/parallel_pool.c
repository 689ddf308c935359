#include "tests/support/parallel_pool.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"
#include "tests/support/check.h"

static void share_backwards(sheaf_parallel_pool *pool, const sheaf_parallel_for *parallel,
                            void *owners_scratch) {
    (void)owners_scratch;
    size_t turn = ((reversing_pool *)pool)->parallels++;
    for (size_t end = parallel->pieces, length; end > 0; end -= length) {
        length = 1 + turn++ % (end < 3 ? end : 3);
        void *scratch;
        assert_that(posix_memalign(&scratch, SHEAF_SCRATCH_ALIGNMENT, parallel->scratch_size) == 0);
        parallel->run(parallel->state, end - length, end,
                      memset(scratch, 0xff, parallel->scratch_size));
        free(scratch);
    }
}

reversing_pool make_reversing_pool(void) {
    return (reversing_pool){.pool.share = share_backwards};
}
