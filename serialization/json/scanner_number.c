/* JSON numbers: exact if they are whole, and correctly rounded to both kinds of float. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "serialization/json/scanner.h"
#include "serialization/utf8.h"
#include "values/decimal.h"

enum {
    /* No midpoint between two float64s has this many digits. Of later ones, it matters only
     * whether all are zero. */
    MOST_DIGITS = 800
};

/* The integer that `digits` spell, times 10^exponent. */
typedef struct numeral {
    char digits[MOST_DIGITS + 1 + sizeof(sheaf_decimal)];
    size_t count; /* without leading zeros */
    int64_t exponent;
} numeral;

/* Unlike sheaf_scanner_take, skips no space. */
static bool take_either(sheaf_scanner *scanner, char one, char other) {
    bool found = scanner->offset < scanner->size &&
                 (scanner->text[scanner->offset] == one || scanner->text[scanner->offset] == other);
    scanner->offset += found;
    return found;
}

static bool at_digit(const sheaf_scanner *scanner) {
    return scanner->offset < scanner->size && scanner->text[scanner->offset] >= '0' &&
           scanner->text[scanner->offset] <= '9';
}

/* Returns how many digits there were. */
static size_t scan_digits(sheaf_scanner *scanner, numeral *numeral) {
    sheaf_scanner local = *scanner; /* so that storing a digit cannot alias it */
    size_t count = numeral->count;
    for (; at_digit(&local); local.offset++) {
        char digit = local.text[local.offset];
        if (count < MOST_DIGITS) {
            numeral->digits[count] = digit;
            count += count || digit != '0';
            continue;
        }
        numeral->exponent++;
        if (digit != '0')
            numeral->digits[MOST_DIGITS - 1] = '1';
    }
    size_t scanned = local.offset - scanner->offset;
    numeral->count = count;
    scanner->offset = local.offset;
    return scanned;
}

static sheaf_status scan_fraction(sheaf_scanner *scanner, numeral *numeral) {
    if (!take_either(scanner, '.', '.'))
        return SHEAF_OK;
    size_t places = scan_digits(scanner, numeral);
    numeral->exponent -= (int64_t)places;
    return places ? SHEAF_OK : sheaf_fail(SHEAF_INVALID, "expected a digit after the point");
}

static sheaf_status scan_exponent(sheaf_scanner *scanner, numeral *numeral) {
    if (!take_either(scanner, 'e', 'E'))
        return SHEAF_OK;
    bool negative = take_either(scanner, '+', '-') && scanner->text[scanner->offset - 1] == '-';
    if (!at_digit(scanner))
        return sheaf_fail(SHEAF_INVALID, "expected a digit in the exponent");
    int64_t written = 0;
    for (; at_digit(scanner); scanner->offset++)
        if (written < INT64_MAX / 100)
            written = written * 10 + (scanner->text[scanner->offset] - '0');
    numeral->exponent += negative ? -written : written;
    return SHEAF_OK;
}

/* The digits as an integer, times 10^zeros. False if that needs more than 64 bits. */
static bool to_integer(const numeral *numeral, int64_t zeros, uint64_t *out) {
    uint64_t integer = 0;
    for (size_t i = 0; i < numeral->count; i++)
        if (__builtin_mul_overflow(integer, 10, &integer) ||
            __builtin_add_overflow(integer, numeral->digits[i] - '0', &integer))
            return false;
    for (; integer && zeros > 0; zeros--)
        if (__builtin_mul_overflow(integer, 10, &integer))
            return false;
    *out = integer;
    return true;
}

/* As "DIGITSeEXPONENT", which has no decimal point for a locale to disagree about. */
static const char *spell(numeral *numeral) {
    sheaf_decimal exponent =
        sheaf_decimal_of_whole(numeral->exponent < 0, (uint64_t)llabs(numeral->exponent));
    numeral->digits[numeral->count] = 'e';
    memcpy(numeral->digits + numeral->count + 1, exponent.text, exponent.length + 1);
    return numeral->digits;
}

static double nearest_float64(numeral *numeral) {
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    size_t power = (size_t)llabs(numeral->exponent);
    uint64_t integer;
    if (power >= SHEAF_COUNT(tens) || !to_integer(numeral, 0, &integer) || integer >> DBL_MANT_DIG)
        return strtod(spell(numeral), NULL);
    /* Both operands are exact, so the result is rounded once. */
    return numeral->exponent < 0 ? (double)integer / tens[power] : (double)integer * tens[power];
}

/* Rounding twice goes wrong only if the first lands half way between two float32s. */
static float nearest_float32(numeral *numeral, double real) {
    uint64_t bits, half = (uint64_t)1 << (DBL_MANT_DIG - FLT_MANT_DIG - 1);
    memcpy(&bits, &real, sizeof bits);
    bool doubtful = (bits & (2 * half - 1)) == half || (real < FLT_MIN && real >= 0x1p-150);
    return doubtful ? strtof(spell(numeral), NULL) : (float)real;
}

static void evaluate(numeral *numeral, sheaf_number *number) {
    for (; numeral->count && numeral->digits[numeral->count - 1] == '0'; numeral->count--)
        numeral->exponent++;
    number->exact = (numeral->exponent >= 0 || !numeral->count) &&
                    to_integer(numeral, numeral->exponent, &number->magnitude);
    double real = number->exact ? (double)number->magnitude : nearest_float64(numeral);
    float single = number->exact ? (float)number->magnitude : nearest_float32(numeral, real);
    number->real = number->negative ? -real : real;
    number->single = number->negative ? -single : single;
}

/* Fails on the number from `start` to where the scanner stands. */
static sheaf_status refuse(sheaf_scanner *scanner, size_t start, const char *reason) {
    sheaf_excerpt written = sheaf_excerpt_of(scanner->text + start, scanner->offset - start);
    scanner->offset = start;
    return sheaf_fail(SHEAF_INVALID, "%s %s", written.text, reason);
}

sheaf_status sheaf_scanner_number(sheaf_scanner *scanner, sheaf_number *out) {
    sheaf_number number = {.negative = sheaf_scanner_take(scanner, '-')};
    size_t start = scanner->offset - number.negative;
    numeral numeral;
    numeral.count = 0;
    numeral.exponent = 0;
    size_t whole_digits = scan_digits(scanner, &numeral), end_of_whole = scanner->offset;
    if (!whole_digits) {
        scanner->offset = start;
        return sheaf_scanner_expected(scanner, "a number");
    }
    if (whole_digits > 1 && scanner->text[end_of_whole - whole_digits] == '0')
        return refuse(scanner, start, "has a leading zero");
    SHEAF_TRY(scan_fraction(scanner, &numeral));
    SHEAF_TRY(scan_exponent(scanner, &numeral));
    number.written_whole = scanner->offset == end_of_whole;
    evaluate(&numeral, &number);
    if (isinf(number.real))
        return refuse(scanner, start, "is out of range for any dtype");
    *out = number;
    return SHEAF_OK;
}
