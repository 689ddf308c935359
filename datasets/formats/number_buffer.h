/* Collects the numbers of a text file as they are read, at the precision that will be needed. */
#ifndef SHEAF_DATASETS_FORMATS_NUMBER_BUFFER_H
#define SHEAF_DATASETS_FORMATS_NUMBER_BUFFER_H

#include "values/value.h"

typedef enum sheaf_precision {
    SHEAF_SINGLE, /* the nearest float32 */
    SHEAF_DOUBLE, /* the nearest float64, within the range of float32 */

    /* The nearest float64, and in a float32 what a whole number has beyond it. That remainder is a
     * half for a number that only its float64 would make whole. */
    SHEAF_EXACT,
} sheaf_precision;

/* Starts with only its precision, and is cleared whatever fails. */
typedef struct sheaf_numbers {
    sheaf_precision precision;
    size_t count, capacity;
    void *nearest;
    float *remainders;
} sheaf_numbers;

SHEAF_MUST_USE sheaf_status sheaf_numbers_grow(sheaf_numbers *numbers, size_t more);

SHEAF_MUST_USE static inline sheaf_status sheaf_numbers_reserve(sheaf_numbers *numbers,
                                                                size_t more) {
    return numbers->count + more <= numbers->capacity ? SHEAF_OK
                                                      : sheaf_numbers_grow(numbers, more);
}

/* These two write where there is room. The second is false for a number that is too large. */
static inline void sheaf_numbers_set_real(sheaf_numbers *numbers, size_t index, double real) {
    if (numbers->precision == SHEAF_SINGLE)
        ((float *)numbers->nearest)[index] = (float)real;
    else
        ((double *)numbers->nearest)[index] = real;
    if (numbers->precision == SHEAF_EXACT)
        numbers->remainders[index] = 0;
}

bool sheaf_numbers_set(sheaf_numbers *numbers, size_t index, const sheaf_number *number);

SHEAF_MUST_USE sheaf_status sheaf_numbers_push(sheaf_numbers *numbers, const sheaf_number *number);

/* Leaves it empty. The shape is as for sheaf_tensor_adopt; `remainders` is set only if exact. */
SHEAF_MUST_USE sheaf_status sheaf_numbers_finish(sheaf_numbers *numbers, size_t rows,
                                                 size_t columns, sheaf_value **nearest,
                                                 sheaf_value **remainders);
void sheaf_numbers_clear(sheaf_numbers *numbers);

/* Element `index` of a tensor of real numbers, with every digit of an integer. `remainders` may be
 * NULL. */
sheaf_number sheaf_number_at(const sheaf_value *tensor, const sheaf_value *remainders,
                             size_t index);

#endif
