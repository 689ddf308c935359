/* Creates a set of kernels for one instruction set. */
#include <string.h>

#include "base/text.h"
#include "kernels/blas.h"

static sheaf_status find_isa(const char *name, const sheaf_isa **out) {
    for (size_t i = 0; (*out = sheaf_isa_at(i)); i++)
        if (!name || strcmp(name, (*out)->name) == 0)
            return SHEAF_OK;
    sheaf_text text = {0};
    sheaf_text_printf(&text, "this CPU has no instruction set \"%s\"; it runs", name);
    for (size_t i = 0; sheaf_runnable_isa(i); i++)
        sheaf_text_printf(&text, "%s %s", i ? "," : "", sheaf_runnable_isa(i));
    return sheaf_text_fail(&text, SHEAF_INVALID);
}

static void destroy_kernels(void *object) {
    sheaf_kernels *kernels = object;
    sheaf_release(kernels->library);
}

sheaf_status sheaf_kernels_create(const char *isa, bool may_use_blas, sheaf_kernels **out) {
    sheaf_kernels chosen = {0};
    SHEAF_TRY(find_isa(isa, &chosen.isa));
    if (may_use_blas)
        SHEAF_TRY(sheaf_blas_open(&chosen.library));
    sheaf_kernels *kernels = sheaf_object_create(sizeof *kernels, destroy_kernels);
    if (!kernels) {
        sheaf_release(chosen.library);
        return sheaf_no_memory();
    }
    *kernels = chosen;
    *out = kernels;
    return SHEAF_OK;
}
