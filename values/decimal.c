/* Prints a float with the fewest digits that read back as it.
 *
 * Every real number between the midpoints to a float's two neighbours reads back as that float. Its
 * shortest form is the multiple of the largest power of ten in that interval. The interval is found
 * exactly, with integers that are one or two words long unless the exponent is extreme. */
#include "values/decimal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_WORDS = 16,     /* holds 2^57 * 5^325 */
    FIVES_IN_A_WORD = 27 /* 5^27 < 2^63 */
};

typedef struct wide {
    uint64_t words[MOST_WORDS]; /* least significant first */
    size_t count;
    bool inexact; /* a division left a remainder */
} wide;

static void multiply(wide *number, uint64_t factor) {
    uint64_t carry = 0;
    for (size_t i = 0; i < number->count; i++) {
        __uint128_t product = (__uint128_t)number->words[i] * factor + carry;
        number->words[i] = (uint64_t)product;
        carry = (uint64_t)(product >> 64);
    }
    if (carry)
        number->words[number->count++] = carry;
}

static void divide(wide *number, uint64_t divisor) {
    uint64_t remainder = 0;
    for (size_t i = number->count; i--;) {
        __uint128_t dividend = (__uint128_t)remainder << 64 | number->words[i];
        number->words[i] = (uint64_t)(dividend / divisor);
        remainder = (uint64_t)dividend - number->words[i] * divisor;
    }
    number->inexact |= remainder != 0;
    number->count -= number->count > 1 && !number->words[number->count - 1];
}

/* Takes as much of `*exponent` as fits a word, and returns five to that power. */
static uint64_t take_fives(int *exponent) {
    int taken = abs(*exponent) < FIVES_IN_A_WORD ? abs(*exponent) : FIVES_IN_A_WORD;
    *exponent += *exponent < 0 ? taken : -taken;
    uint64_t power = 1;
    for (uint64_t square = 5; taken; taken /= 2, square *= square)
        power *= taken % 2 ? square : 1;
    return power;
}

typedef struct floored {
    uint64_t whole;
    bool inexact;
} floored;

/* The whole part of number / 2^shift, which must fit a word. */
static floored shift_down(const wide *number, unsigned shift) {
    size_t first = shift / 64;
    __uint128_t window = 0;
    bool inexact = number->inexact;
    for (size_t i = number->count; i--;) {
        if (i >= first)
            window = window << 64 | number->words[i];
        else
            inexact |= number->words[i] != 0;
    }
    uint64_t whole = (uint64_t)(window >> shift % 64);
    return (floored){whole, inexact || (__uint128_t)whole << shift % 64 != window};
}

/* The whole part of factor * 2^twos / 10^tens. */
static floored scale(uint64_t factor, int twos, int tens) {
    wide number;
    number.words[0] = factor;
    number.count = 1;
    number.inexact = false;
    int fives = -tens;
    twos -= tens;
    while (twos > 0) {
        int taken = twos < 63 ? twos : 63;
        multiply(&number, (uint64_t)1 << taken);
        twos -= taken;
    }
    while (fives > 0)
        multiply(&number, take_fives(&fives));
    while (fives < 0)
        divide(&number, take_fives(&fives));
    return shift_down(&number, (unsigned)-twos);
}

/* digits * 10^exponent */
typedef struct scientific {
    uint64_t digits;
    int exponent;
} scientific;

/* Of the numbers from `low` to `high` with the most trailing zeros, the nearest to `twice` / 2. */
static scientific roundest(uint64_t low, uint64_t high, floored twice, int exponent) {
    uint64_t unit = 1;
    for (; (low + 9) / 10 <= high / 10; unit *= 10, exponent++) {
        low = (low + 9) / 10;
        high /= 10;
    }
    uint64_t digits = twice.whole / (2 * unit), rest = twice.whole % (2 * unit);
    digits += rest > unit || (rest == unit && (twice.inexact || digits % 2));
    return (scientific){digits < low ? low : digits > high ? high : digits, exponent};
}

static scientific shortest(sheaf_float_format format, double positive) {
    int exponent = ilogb(positive);
    exponent = exponent > format.least_exponent ? exponent : format.least_exponent;
    uint64_t significand = (uint64_t)ldexp(positive, format.fraction_bits - exponent);
    /* Below a power of two, floats stand twice as close. A midpoint rounds to the even side. */
    bool closer_below =
        significand == (uint64_t)1 << format.fraction_bits && exponent > format.least_exponent;
    bool odd = significand % 2;
    int twos = exponent - format.fraction_bits - 2;
    int tens = (int)floor(twos * (M_LN2 / M_LN10));
    floored low = scale(4 * significand - 2 + closer_below, twos, tens);
    floored high = scale(4 * significand + 2, twos, tens);
    return roundest(low.whole + (low.inexact || odd), high.whole - (!high.inexact && odd),
                    scale(8 * significand, twos, tens), tens);
}

static void append(sheaf_decimal *decimal, const char *bytes, size_t size) {
    memcpy(decimal->text + decimal->length, bytes, size);
    decimal->length += size;
}

static void append_text(sheaf_decimal *decimal, const char *text) {
    append(decimal, text, strlen(text));
}

sheaf_decimal sheaf_decimal_of_whole(bool negative, uint64_t magnitude) {
    char digits[21], *end = digits + sizeof digits, *first = end;
    do {
        *--first = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude);
    if (negative)
        *--first = '-';
    sheaf_decimal decimal = {0};
    append(&decimal, first, (size_t)(end - first));
    return decimal;
}

/* Lays a number out as Python does: 0.0001 and 1000000000000000.0, but 1e-5 and 1e+16. */
static void append_scientific(sheaf_decimal *decimal, scientific number) {
    static const char zeros[] = "0000000000000000";
    sheaf_decimal digits = sheaf_decimal_of_whole(false, number.digits);
    int point = (int)digits.length + number.exponent;
    if (point < -3 || point > 16) {
        append(decimal, digits.text, 1);
        append_text(decimal, digits.length > 1 ? "." : "");
        append_text(decimal, digits.text + 1);
        append_text(decimal, point > 0 ? "e+" : "e-");
        append_text(decimal, sheaf_decimal_of_whole(false, (uint64_t)abs(point - 1)).text);
    } else if (point <= 0) {
        append_text(decimal, "0.");
        append(decimal, zeros, (size_t)-point);
        append_text(decimal, digits.text);
    } else if (number.exponent >= 0) {
        append_text(decimal, digits.text);
        append(decimal, zeros, (size_t)number.exponent);
        append_text(decimal, ".0");
    } else {
        append(decimal, digits.text, (size_t)point);
        append_text(decimal, ".");
        append_text(decimal, digits.text + point);
    }
}

sheaf_decimal sheaf_decimal_of_real(sheaf_dtype dtype, double real) {
    sheaf_decimal decimal = {0};
    if (signbit(real) && !isnan(real))
        append_text(&decimal, "-");
    if (!isfinite(real))
        append_text(&decimal, isnan(real) ? "NaN" : "Infinity");
    else if (real == 0)
        append_text(&decimal, "0.0");
    else
        append_scientific(&decimal, shortest(sheaf_float_format_of(dtype), fabs(real)));
    return decimal;
}
