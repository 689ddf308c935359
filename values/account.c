/* Charging memory to an account and to its parents. */
#include "values/account.h"

_Thread_local sheaf_account *sheaf_entered_account;

static void destroy_account(void *object) {
    sheaf_release(((sheaf_account *)object)->parent);
}

sheaf_status sheaf_account_create(size_t limit, const sheaf_account *parent, sheaf_account **out) {
    sheaf_account *account = sheaf_object_create(sizeof *account, destroy_account);
    if (!account)
        return sheaf_no_memory();
    account->limit = limit;
    account->parent = sheaf_retain(parent);
    *out = account;
    return SHEAF_OK;
}

/* The size that is needed may have been computed from data. */
static sheaf_status over_budget(const sheaf_account *account, size_t held, size_t bytes) {
    return sheaf_with_safe_message(
        sheaf_fail(SHEAF_OVER_BUDGET,
                   "the memory budget is %zu bytes, of which %zu are in use, and %zu more are "
                   "needed; raise it, or work on less at a time",
                   account->limit, held, bytes),
        "the memory budget is %zu bytes, and more are needed; raise it, or work on less at a time",
        account->limit);
}

/* Adding first and undoing later would let a request that fails make a modest one fail too. */
static sheaf_status charge_one(sheaf_account *account, size_t values, size_t bytes) {
    size_t held = atomic_load_explicit(&account->bytes, memory_order_relaxed);
    do {
        if (account->limit && bytes > account->limit - held)
            return over_budget(account, held, bytes);
    } while (!atomic_compare_exchange_weak_explicit(&account->bytes, &held, held + bytes,
                                                    memory_order_relaxed, memory_order_relaxed));
    atomic_fetch_add_explicit(&account->values, values, memory_order_relaxed);
    return SHEAF_OK;
}

static void credit_until(sheaf_account *account, const sheaf_account *end, size_t values,
                         size_t bytes) {
    for (; account != end; account = account->parent) {
        atomic_fetch_sub_explicit(&account->values, values, memory_order_relaxed);
        atomic_fetch_sub_explicit(&account->bytes, bytes, memory_order_relaxed);
    }
}

sheaf_status sheaf_account_charge(sheaf_account *account, size_t values, size_t bytes) {
    for (sheaf_account *level = account; level; level = level->parent) {
        sheaf_status status = charge_one(level, values, bytes);
        if (status) {
            credit_until(account, level, values, bytes);
            return status;
        }
    }
    return SHEAF_OK;
}

void sheaf_account_credit(sheaf_account *account, size_t values, size_t bytes) {
    credit_until(account, NULL, values, bytes);
}
