/* An account counts the live tensors that were made while a thread was in it, and their bytes. Any
 * thread may use one. */
#ifndef SHEAF_VALUES_ACCOUNT_H
#define SHEAF_VALUES_ACCOUNT_H

#include "base/status.h"

typedef struct sheaf_account {
    atomic_size_t values, bytes;
    size_t limit;                 /* on `bytes`; 0 if there is none */
    struct sheaf_account *parent; /* counts all that this one does; or NULL */
} sheaf_account;

SHEAF_MUST_USE sheaf_status sheaf_account_create(size_t limit, const sheaf_account *parent,
                                                 sheaf_account **out);

/* This thread's account, borrowed. It is NULL between calls into Sheaf. */
extern _Thread_local sheaf_account *sheaf_entered_account;

/* `account` may be NULL. Returns the one before; to leave, enter that again. */
static inline sheaf_account *sheaf_account_enter(sheaf_account *account) {
    sheaf_account *before = sheaf_entered_account;
    sheaf_entered_account = account;
    return before;
}

/* Counts memory that is about to be allocated, or fails with SHEAF_OVER_BUDGET. With a NULL account
 * both do nothing. */
SHEAF_MUST_USE sheaf_status sheaf_account_charge(sheaf_account *account, size_t values,
                                                 size_t bytes);
void sheaf_account_credit(sheaf_account *account, size_t values, size_t bytes);

#endif
