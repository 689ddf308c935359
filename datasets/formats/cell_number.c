/* Parses the number in a cell. The plain spelling has a fast path, since it is most of a large
 * file. Any other is rewritten as JSON, whose scanner is exact. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "datasets/formats/cell.h"
#include "serialization/json/scanner.h"

enum {
    LONGEST_NUMBER = 400
};

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

/* A cell that is being rewritten. */
typedef struct rewriting {
    const char *next, *end;
    char json[LONGEST_NUMBER + 4];
    size_t length;
} rewriting;

static bool take(rewriting *self, const char *mark) {
    if (self->next == self->end || *self->next != *mark)
        return false;
    size_t size = strlen(mark);
    bool found =
        size && size <= (size_t)(self->end - self->next) && !memcmp(self->next, mark, size);
    self->next += found ? size : 0;
    return found;
}

static void copy_sign(rewriting *self) {
    if (take(self, "-") || take(self, "\u2212"))
        self->json[self->length++] = '-';
    else
        take(self, "+");
}

static size_t copy_digits(rewriting *self) {
    size_t count = 0;
    for (; self->next < self->end && is_digit(*self->next); count++)
        self->json[self->length++] = *self->next++;
    return count;
}

static bool take_grouping(rewriting *self, char grouping) {
    static const char *const marks[] = {" ", "'", "\u2019", "\u00a0", "\u202f", "\u2009"};
    for (size_t i = 0; i < SHEAF_COUNT(marks); i++)
        if (take(self, marks[i]))
            return true;
    return take(self, (char[]){grouping, 0});
}

/* The digits before the decimal mark, of which JSON wants at least one, and no leading zero. */
static bool copy_whole_part(rewriting *self, char grouping, bool *has_digits) {
    const char *start = self->next;
    while (take(self, "0"))
        continue;
    bool was_padded = self->next > start;
    size_t count = copy_digits(self);
    *has_digits = self->next > start;
    if (!count)
        self->json[self->length++] = '0';
    while (count && count <= 3 && !was_padded && take_grouping(self, grouping))
        if (copy_digits(self) != 3)
            return false;
    return true;
}

static bool rewrite(rewriting *self, sheaf_numerals numerals) {
    bool has_digits;
    copy_sign(self);
    if (!copy_whole_part(self, numerals.grouping, &has_digits))
        return false;
    if (take(self, (char[]){numerals.decimal, 0})) {
        self->json[self->length++] = '.';
        size_t places = copy_digits(self);
        self->length -= !places;
        has_digits = has_digits || places;
    }
    if (take(self, "e") || take(self, "E")) {
        self->json[self->length++] = 'e';
        copy_sign(self);
        has_digits = copy_digits(self) && has_digits;
    }
    return has_digits && self->next == self->end;
}

bool sheaf_cell_number(sheaf_string cell, sheaf_numerals numerals, sheaf_number *out) {
    rewriting self;
    self.next = cell.bytes;
    self.end = cell.bytes + cell.size;
    self.length = 0;
    if (cell.size > LONGEST_NUMBER || !rewrite(&self, numerals))
        return false;
    sheaf_scanner scanner = {.text = self.json, .size = self.length};
    sheaf_status too_large = sheaf_scanner_number(&scanner, out);
    sheaf_release(too_large);
    return !too_large;
}

static const char *add_digits(const char *next, const char *end, uint64_t *integer) {
    for (; next < end && is_digit(*next); next++)
        *integer = *integer * 10 + (uint64_t)(*next - '0');
    return next;
}

/* NULL if what follows the `e` is not a short integer. */
static const char *add_exponent(const char *next, const char *end, int *exponent) {
    bool negative = next < end && *next == '-';
    next += next < end && (*next == '-' || *next == '+');
    uint64_t written = 0;
    if (next == end || end - next > 3)
        return NULL;
    next = add_digits(next, end, &written);
    *exponent += negative ? -(int)written : (int)written;
    return next;
}

/* Exact up to 1e22. */
static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                              1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
                              1e20, 1e21, 1e22, 1e23, 1e24, 1e25, 1e26, 1e27, 1e28, 1e29};

/* The product in float64 is off by a few of its last bits at most. That decides the float32, unless
 * it lies about half way between two. */
static bool scale_to_float(uint64_t integer, int exponent, float *out) {
    size_t power = (size_t)(exponent < 0 ? -exponent : exponent);
    if (power >= SHEAF_COUNT(tens))
        return false;
    double real = exponent < 0 ? (double)integer / tens[power] : (double)integer * tens[power];
    uint64_t bits, half = (uint64_t)1 << (DBL_MANT_DIG - FLT_MANT_DIG - 1), doubt = 8;
    memcpy(&bits, &real, sizeof bits);
    if (real > FLT_MAX || (bits & (2 * half - 1)) - (half - doubt) <= 2 * doubt)
        return false;
    *out = (float)real;
    return true;
}

/* A long double holds both operands, so the result is rounded once to that. Rounding it again goes
 * wrong only if it lies half way between two float64s. */
static bool scale_to_double(uint64_t integer, int exponent, double *out) {
    size_t power = (size_t)(exponent < 0 ? -exponent : exponent);
    if (power > 22)
        return false;
    if (!(integer >> DBL_MANT_DIG)) {
        *out = exponent < 0 ? (double)integer / tens[power] : (double)integer * tens[power];
        return true;
    }
    long double wide =
        exponent < 0 ? (long double)integer / tens[power] : (long double)integer * tens[power];
    *out = (double)wide;
    long double mirrored = wide + (wide - *out);
    return LDBL_MANT_DIG >= 64 && (wide == *out || (double)mirrored != mirrored);
}

/* integer * 10^exponent */
typedef struct plain_number {
    uint64_t integer;
    int exponent;
    bool negative;
} plain_number;

/* False may also mean that the number needs more care. */
__attribute__((always_inline)) static inline bool read_plain(sheaf_string cell, char decimal,
                                                             plain_number *out) {
    const char *end = cell.bytes + cell.size;
    bool negative = cell.size && *cell.bytes == '-';
    const char *first = cell.bytes + negative;
    uint64_t integer = 0;
    const char *next = add_digits(first, end, &integer);
    ptrdiff_t digits = next - first, places = 0;
    if (next < end && *next == decimal) {
        const char *fraction = next + 1;
        next = add_digits(fraction, end, &integer);
        places = next - fraction;
    }
    ptrdiff_t significant = digits + places;
    for (; significant > 19 && (*first == '0' || *first == decimal); first++)
        significant -= *first == '0';
    if (!significant || significant > 19 || places > LONGEST_NUMBER)
        return false;
    int exponent = -(int)places;
    if (next < end && (*next == 'e' || *next == 'E'))
        next = add_exponent(next + 1, end, &exponent);
    *out = (plain_number){integer, exponent, negative};
    return next == end;
}

bool sheaf_cell_float(sheaf_string cell, sheaf_numerals numerals, float *out) {
    plain_number plain;
    if (read_plain(cell, numerals.decimal, &plain) &&
        scale_to_float(plain.integer, plain.exponent, out)) {
        *out = plain.negative ? -*out : *out;
        return true;
    }
    sheaf_number number;
    if (!sheaf_cell_number(cell, numerals, &number) || isinf(number.single))
        return false;
    *out = number.single;
    return true;
}

bool sheaf_cell_store_double(sheaf_string cell, sheaf_numerals numerals, sheaf_numbers *numbers,
                             size_t index) {
    plain_number plain;
    double real;
    if (read_plain(cell, numerals.decimal, &plain) &&
        scale_to_double(plain.integer, plain.exponent, &real) &&
        (numbers->precision == SHEAF_EXACT ? plain.integer < 1000000000000000 && real < 0x1p53
                                           : real <= FLT_MAX)) {
        sheaf_numbers_set_real(numbers, index, plain.negative ? -real : real);
        return true;
    }
    sheaf_number number;
    return sheaf_cell_number(cell, numerals, &number) && sheaf_numbers_set(numbers, index, &number);
}

sheaf_decimal sheaf_number_word(sheaf_number number) {
    return number.exact
               ? sheaf_decimal_of_whole(number.negative && number.magnitude, number.magnitude)
               : sheaf_decimal_of_real(SHEAF_FLOAT64, number.real);
}
