#include "cli/predictions.h"

#include <stdio.h>
#include <string.h>

#include "cli/print.h"
#include "sheaf/json.h"

static bool is_formula(const char *text, size_t size) {
    size_t start = 0, plain = 0;
    while (start < size && text[start] == ' ')
        start++;
    while (plain < size && strchr(plain ? "0123456789." : "+-", text[plain]))
        plain++;
    bool is_number = plain == size && size > 1;
    return start < size && strchr("=+-@\t\r\n", text[start]) && !is_number;
}

static sheaf_status end_line(void) {
    putchar('\n');
    return sheaf_print_check();
}

/* People send these lines to a .csv file too. An escape is the same JSON, and is not a formula. */
sheaf_status sheaf_print_json_line(void *unused, const sheaf_value *value) {
    (void)unused;
    char *json = NULL;
    if (value)
        SHEAF_TRY(sheaf_value_to_json(value, NULL, &json));
    const char *rest = value ? json : "null";
    if (*rest == '"' && sheaf_value_dtype(value) == SHEAF_STR &&
        is_formula(rest + 1, strlen(rest) - 2)) {
        printf("\"\\u%04x", rest[1]);
        rest += 2;
    }
    fputs(rest, stdout);
    sheaf_release(json);
    return end_line();
}

static void print_text(const char *text, size_t size) {
    fputs(is_formula(text, size) ? "\"'" : "\"", stdout);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"')
            putchar('"');
        putchar(text[i]);
    }
    putchar('"');
}

static size_t count_cells(const sheaf_value *value) {
    if (sheaf_value_kind(value) == SHEAF_STRUCT)
        return sheaf_value_count(value);
    size_t count = 1;
    for (size_t axis = 0; axis < sheaf_value_rank(value); axis++)
        count *= (size_t)sheaf_value_sizes(value)[axis];
    return count;
}

static void print_header(sheaf_prediction_table *table, const sheaf_value *value) {
    size_t count = value ? count_cells(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *name = value ? sheaf_value_name(value, i) : NULL;
        fputs(i ? "," : "", stdout);
        if (name)
            print_text(name, strlen(name));
        else if (count == 1)
            fputs("prediction", stdout);
        else
            printf("prediction_%zu", i + 1);
    }
    putchar('\n');
    for (table->has_header = true; table->blank_rows; table->blank_rows--)
        puts("\"\"");
}

/* Without their brackets, the numbers of JSON are cells. */
static sheaf_status print_cells(const sheaf_value *tensor) {
    if (sheaf_value_dtype(tensor) == SHEAF_STR) {
        const sheaf_string *label = sheaf_value_elements(tensor);
        print_text(label->bytes, label->size);
        return SHEAF_OK;
    }
    char *json;
    SHEAF_TRY(sheaf_value_to_json(tensor, NULL, &json));
    for (const char *next = json; *next; next++)
        if (!strchr("[] ", *next))
            putchar(*next);
    sheaf_release(json);
    return SHEAF_OK;
}

sheaf_status sheaf_print_csv_row(void *state, const sheaf_value *value) {
    sheaf_prediction_table *table = state;
    if (!value && !table->has_header) {
        table->blank_rows++;
        return SHEAF_OK;
    }
    if (!table->has_header)
        print_header(table, value);
    if (!value)
        fputs("\"\"", stdout);
    else if (sheaf_value_kind(value) != SHEAF_STRUCT)
        SHEAF_TRY(print_cells(value));
    for (size_t i = 0; value && i < sheaf_value_count(value); i++) {
        fputs(i ? "," : "", stdout);
        SHEAF_TRY(print_cells(sheaf_value_item(value, i)));
    }
    return end_line();
}

void sheaf_finish_csv(sheaf_prediction_table *table) {
    if (!table->has_header)
        print_header(table, NULL);
}
