/* The ways of sampling a round's clients, and simulated dropout. */
#include "learning/algorithms/cohort.h"

#include "base/random.h"

typedef struct sheaf_sampling {
    const char *name;
    /* `chosen` starts as 0, 1, 2... It has the cohort's size, or all clients if `filters`
     * is set. */
    sheaf_status (*sample)(const sheaf_cohort_plan *cohort, sheaf_cohort_rng rng, size_t round,
                           sheaf_rows *chosen);
    bool filters;
} sheaf_sampling;

static uint64_t draw(sheaf_cohort_rng rng, size_t round, size_t client) {
    return rng.secret ? sheaf_secret_draw(rng.secret)
                      : sheaf_random(sheaf_random(rng.seed, round), client);
}

/* Floyd's algorithm, which draws once for each client chosen. They come out in ascending order,
 * so that a round walks forward through memory. */
static sheaf_status sample_uniform(const sheaf_cohort_plan *cohort, sheaf_cohort_rng rng,
                                   size_t round, sheaf_rows *chosen) {
    if (cohort->size == cohort->clients)
        return SHEAF_OK;
    size_t words = cohort->clients / 64 + 1, count = 0;
    SHEAF_SCOPED_MEMORY uint64_t *taken = sheaf_allocate(words, sizeof *taken);
    if (!taken)
        return sheaf_no_memory();
    for (size_t last = cohort->clients - cohort->size; last < cohort->clients; last++) {
        size_t client = sheaf_scale_draw(draw(rng, round, last), last + 1);
        if (taken[client / 64] >> client % 64 & 1)
            client = last;
        taken[client / 64] |= UINT64_C(1) << client % 64;
    }
    for (size_t word = 0; word < words; word++)
        for (uint64_t bits = taken[word]; bits; bits &= bits - 1)
            chosen->numbers[count++] = word * 64 + (size_t)__builtin_ctzll(bits);
    return SHEAF_OK;
}

static sheaf_status sample_round_robin(const sheaf_cohort_plan *cohort, sheaf_cohort_rng rng,
                                       size_t round, sheaf_rows *chosen) {
    (void)rng;
    size_t first = round % cohort->clients * cohort->size;
    for (size_t j = 0; j < cohort->size; j++)
        chosen->numbers[j] = (first + j) % cohort->clients;
    return SHEAF_OK;
}

static sheaf_status sample_poisson(const sheaf_cohort_plan *cohort, sheaf_cohort_rng rng,
                                   size_t round, sheaf_rows *chosen) {
    chosen->count = 0;
    for (size_t client = 0; client < cohort->clients; client++)
        if (sheaf_scale_draw(draw(rng, round, client), cohort->clients) < cohort->size)
            chosen->numbers[chosen->count++] = client;
    return SHEAF_OK;
}

static const sheaf_sampling samplings[] = {
    {"uniform", sample_uniform, .filters = false},
    {"poisson", sample_poisson, .filters = true},
    {"round_robin", sample_round_robin, .filters = false},
};

sheaf_status sheaf_cohort_read(sheaf_json place, size_t clients, sheaf_cohort_plan *out) {
    sheaf_json size = sheaf_json_optional(place, "size");
    sheaf_json sampling = sheaf_json_optional(place, "sampling");
    size_t row = 0;
    SHEAF_TRY(sheaf_json_job_object(place, "cohort"));
    SHEAF_TRY(SHEAF_JSON_CHOICE(sampling, samplings, &row));
    *out = (sheaf_cohort_plan){
        .sampling = &samplings[row], .place = place, .size = clients, .clients = clients};
    SHEAF_TRY(sheaf_json_count(size, 1, &out->size));
    SHEAF_TRY(sheaf_json_real(sheaf_json_optional(place, "dropout"),
                              (sheaf_interval){.least = 0, .most = 1}, &out->dropout));
    if (out->size > clients)
        return sheaf_json_fail(size,
                               "a cohort of %zu is larger than the %zu clients there are; lower "
                               "it, or leave it out for all",
                               out->size, clients);
    return SHEAF_OK;
}

sheaf_status sheaf_cohort_sample(const sheaf_cohort_plan *cohort, sheaf_cohort_rng rng,
                                 size_t round, sheaf_rows **out) {
    SHEAF_SCOPED sheaf_rows *chosen =
        sheaf_rows_create(cohort->sampling->filters ? cohort->clients : cohort->size);
    if (!chosen)
        return sheaf_no_memory();
    SHEAF_TRY(cohort->sampling->sample(cohort, rng, round, chosen));
    *out = SHEAF_TAKE(chosen);
    return SHEAF_OK;
}

void sheaf_cohort_apply_dropout(const sheaf_cohort_plan *cohort, sheaf_cohort_rng rng, size_t round,
                                sheaf_rows *chosen) {
    if (cohort->dropout == 0)
        return;
    size_t count = 0;
    for (size_t i = 0; i < chosen->count; i++)
        if (sheaf_fraction_of_draw(draw(rng, round, chosen->numbers[i])) >= cohort->dropout)
            chosen->numbers[count++] = chosen->numbers[i];
    chosen->count = count;
}

bool sheaf_cohort_is_poisson(const sheaf_cohort_plan *cohort) {
    return cohort->sampling->sample == sample_poisson;
}

bool sheaf_cohort_is_round_robin(const sheaf_cohort_plan *cohort) {
    return cohort->sampling->sample == sample_round_robin;
}
