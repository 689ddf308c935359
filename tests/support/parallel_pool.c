#include "tests/support/parallel_pool.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"
#include "tests/support/check.h"

static void share_backwards(sheaf_crew *crew, const sheaf_chore *chore, void *owners_scratch) {
    (void)owners_scratch;
    size_t turn = ((contrary_crew *)crew)->chores++;
    for (size_t end = chore->pieces, length; end > 0; end -= length) {
        length = 1 + turn++ % (end < 3 ? end : 3);
        void *scratch;
        assert_that(posix_memalign(&scratch, SHEAF_SCRATCH_ALIGNMENT, chore->scratch_size) == 0);
        chore->run(chore->state, end - length, end, memset(scratch, 0xff, chore->scratch_size));
        free(scratch);
    }
}

contrary_crew make_contrary_crew(void) {
    return (contrary_crew){.crew.share = share_backwards};
}
