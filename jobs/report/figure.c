#include "jobs/report/figure.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/object.h"

enum {
    USUAL_DIGITS = 4
};

/* Puts commas between thousands, and a point in place of whatever the locale has. */
static sheaf_figure punctuate(const char *printed, const char *suffix) {
    sheaf_figure figure;
    char *next = figure.text;
    if (*printed == '-')
        *next++ = *printed++;
    for (size_t left = strspn(printed, "0123456789"); left--;) {
        *next++ = *printed++;
        if (left && left % 3 == 0)
            *next++ = ',';
    }
    size_t point = strcspn(printed, "0123456789e");
    snprintf(next, sizeof figure.text - (size_t)(next - figure.text), "%s%s%s", point ? "." : "",
             printed + point, suffix);
    return figure;
}

static sheaf_figure spell(double number, int digits, const char *suffix) {
    char printed[32];
    double size = fabs(number);
    if (size < 1e9 && size >= pow(10, digits - 1))
        snprintf(printed, sizeof printed, "%.0f", number);
    else
        snprintf(printed, sizeof printed, "%.*g", digits, size == 0 ? 0 : number);
    return punctuate(printed, suffix);
}

static sheaf_figure spell_in(double number, sheaf_unit unit, int digits) {
    static const struct {
        double from, scale;
        const char *suffix;
    } times[] = {{7200, 3600, " h"}, {600, 60, " min"}, {1, 1, " s"}, {DBL_MIN, 1e-3, " ms"}};
    if (isnan(number))
        return (sheaf_figure){"NaN"};
    if (isinf(number))
        return number > 0 ? (sheaf_figure){"∞"} : (sheaf_figure){"-∞"};
    if (unit == SHEAF_UNIT_FRACTION && fabs(number) < 1e6)
        return spell(100 * number, digits, "%");
    for (size_t i = 0; unit == SHEAF_UNIT_SECONDS && i < SHEAF_COUNT(times); i++)
        if (number >= times[i].from)
            return spell(number / times[i].scale, digits - 1, times[i].suffix);
    return spell(number, digits, "");
}

sheaf_figure sheaf_figure_of(double number, sheaf_unit unit) {
    return spell_in(number, unit, USUAL_DIGITS);
}

sheaf_figure sheaf_figure_of_count(size_t count) {
    return spell((double)count, DBL_DIG, "");
}

sheaf_figure sheaf_figure_among(double number, sheaf_unit unit, double step) {
    double digits = log10(fabs(number) / step) + 3;
    return spell_in(number, unit, (int)fmin(fmax(digits, USUAL_DIGITS), DBL_DIG));
}

sheaf_figure sheaf_css_percent(double fraction) {
    sheaf_figure figure;
    long hundredths = lround(1e4 * fmin(fmax(fraction, 0), 1));
    snprintf(figure.text, sizeof figure.text, "%ld.%02ld%%", hundredths / 100, hundredths % 100);
    return figure;
}
