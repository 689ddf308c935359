/* Text and numbers for a page, whatever the host's locale; and its style sheet. */
#ifndef SHEAF_JOBS_REPORT_HTML_H
#define SHEAF_JOBS_REPORT_HTML_H

#include <stddef.h>

#include "base/text.h"

/* The colours of the style sheet are the classes c0, c1 and so on. */
#define SHEAF_COLOURS 20

extern const char *const sheaf_style_rules[]; /* ends with NULL */

/* Writes any bytes as text, which is also safe inside an attribute's quotes. */
void sheaf_html_write(sheaf_text *page, const char *bytes, size_t size);
void sheaf_html_put(sheaf_text *page, const char *string);

typedef enum sheaf_unit {
    SHEAF_UNIT_NONE,
    SHEAF_UNIT_FRACTION, /* shown as a percentage */
    SHEAF_UNIT_SECONDS,
} sheaf_unit;

typedef struct sheaf_figure {
    char text[48];
} sheaf_figure;

/* A number for people: four digits, or all of its whole part with commas. */
sheaf_figure sheaf_figure_of(double number, sheaf_unit unit);
sheaf_figure sheaf_figure_of_count(size_t count);

/* The same with as many digits as tell it from a number that is `step` away. */
sheaf_figure sheaf_figure_among(double number, sheaf_unit unit, double step);

/* A fraction from 0 to 1 as a length in CSS. */
sheaf_figure sheaf_css_percent(double fraction);

#endif
