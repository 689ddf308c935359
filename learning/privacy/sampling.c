/* Poisson sampling that nobody can predict or repeat. */
#include "base/secret.h"
#include "sheaf/privacy.h"

sheaf_status sheaf_privacy_sample(double sampling_rate, size_t population, size_t *chosen,
                                  size_t *count) {
    if (!(sampling_rate >= 0 && sampling_rate <= 1))
        return sheaf_fail(SHEAF_INVALID, "a sampling rate is in [0, 1], but this is %g",
                          sampling_rate);
    uint8_t key[SHEAF_KEY_SIZE];
    SHEAF_TRY(sheaf_secret_key(key));
    sheaf_secret_stream stream;
    sheaf_secret_open(&stream, key, 0, 0);
    *count = 0;
    for (size_t i = 0; i < population; i++)
        if (sheaf_secret_uniform(&stream) < sampling_rate)
            chosen[(*count)++] = i;
    return SHEAF_OK;
}
