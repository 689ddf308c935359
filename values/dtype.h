/* What each dtype is, and shapes. */
#ifndef SHEAF_VALUES_DTYPE_H
#define SHEAF_VALUES_DTYPE_H

#include "sheaf/type.h"

#define SHEAF_DTYPE_COUNT (SHEAF_STR + 1)

/* Bits, so that a rule can name the families it takes. */
typedef enum sheaf_family {
    SHEAF_BOOLEANS = 1 << 0,
    SHEAF_SIGNED = 1 << 1,
    SHEAF_UNSIGNED = 1 << 2,
    SHEAF_HALVES = 1 << 3, /* float16 and bfloat16: stored, sent and cast, but not computed with */
    SHEAF_FLOATS = 1 << 4,
    SHEAF_COMPLEXES = 1 << 5,
    SHEAF_STRINGS = 1 << 6,
    SHEAF_INTEGERS = SHEAF_SIGNED | SHEAF_UNSIGNED,
    SHEAF_NUMBERS = SHEAF_INTEGERS | SHEAF_FLOATS,
    SHEAF_ANY_FAMILY = (1 << 7) - 1,
} sheaf_family;

typedef struct sheaf_dtype_info {
    const char *name;
    size_t size;
    sheaf_family family;
} sheaf_dtype_info;

extern const sheaf_dtype_info sheaf_dtypes[SHEAF_DTYPE_COUNT];

static inline bool sheaf_dtype_in(sheaf_dtype dtype, unsigned families) {
    return sheaf_dtypes[dtype].family & families;
}

/* Also reads `string` as `str`. */
bool sheaf_dtype_named(const char *name, size_t length, sheaf_dtype *out);

/* The dtype of each of the two parts of a complex number. */
static inline sheaf_dtype sheaf_complex_part(sheaf_dtype dtype) {
    return dtype == SHEAF_COMPLEX64 ? SHEAF_FLOAT32 : SHEAF_FLOAT64;
}

typedef struct sheaf_float_format {
    int fraction_bits;
    int least_exponent; /* of a normal number */
} sheaf_float_format;

sheaf_float_format sheaf_float_format_of(sheaf_dtype dtype); /* of a half or a float */

/* The 16-bit floats, as bits. Narrowing rounds to the nearest, ties to even. */
float sheaf_half_widen(sheaf_dtype dtype, uint16_t bits);
uint16_t sheaf_half_narrow(sheaf_dtype dtype, double number);

/* Element `index` of an array of booleans or integers, sign-extended if the dtype is signed. */
int64_t sheaf_integer_at(sheaf_dtype dtype, const void *elements, size_t index);

/* Element `index` of an array of any dtype but the complex ones and `str`. */
double sheaf_real_at(sheaf_dtype dtype, const void *elements, size_t index);

/* A number as it was written, before it has a dtype. */
typedef struct sheaf_number {
    bool written_whole; /* without a point or an exponent */
    bool exact;         /* it is a whole number, held in full by `negative` and `magnitude` */
    bool negative;
    bool is_whole_option; /* or made from one; JSON may have dropped its point */
    uint64_t magnitude;
    double real;  /* the nearest float64 */
    float single; /* the nearest float32, which rounding `real` again could miss */
} sheaf_number;

sheaf_number sheaf_number_of_integer(int64_t integer);
sheaf_number sheaf_number_of_real(double real);

/* Writes one element. Fails, and says why, if the dtype cannot hold the number: a fraction or out
 * of range for an integer, finite but too large for a float, or a dtype that is no number. */
SHEAF_MUST_USE sheaf_status sheaf_number_store(sheaf_number number, sheaf_dtype dtype,
                                               void *element);

#endif
