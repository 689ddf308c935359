#include "jobs/init/profile.h"

#include <string.h>

#include "datasets/formats/csv.h"

sheaf_status sheaf_profile_add_column(sheaf_profile *profile, const char *name) {
    SHEAF_TRY(SHEAF_PUSH(&profile->columns, (sheaf_column_profile){0}));
    sheaf_column_profile *column = &profile->columns.items[profile->columns.count - 1];
    column->name = sheaf_text_copy(name, strlen(name));
    SHEAF_TRY(sheaf_string_table_create(&column->wholes));
    return column->name ? sheaf_string_table_create(&column->values) : sheaf_no_memory();
}

static bool has_many(const sheaf_string_table *values) {
    return sheaf_string_table_count(values) >= SHEAF_MANY_VALUES;
}

sheaf_status sheaf_column_add_value(sheaf_column_profile *column, sheaf_string value) {
    size_t number;
    return has_many(column->values) ? SHEAF_OK
                                    : sheaf_string_table_add(column->values, value, &number);
}

sheaf_status sheaf_column_add_number(sheaf_column_profile *column, sheaf_number number) {
    double gap = number.real - column->mean;
    column->mean += gap / (double)++column->numbers;
    column->squares += gap * (number.real - column->mean);
    column->has_fractions |= !number.exact;
    if (column->has_fractions || has_many(column->wholes))
        return SHEAF_OK;
    return sheaf_string_table_add(column->wholes, sheaf_string_of(sheaf_number_word(number).text),
                                  &(size_t){0});
}

static size_t count_marks(sheaf_string cell, const char *marks) {
    size_t count = 0;
    for (size_t i = 0; i < cell.size; i++)
        count += strchr(marks, cell.bytes[i]) != NULL;
    return count;
}

/* Bands such as 18-25, <5% and 65+ are texts, for they make good categories. */
static size_t *tally_of(sheaf_column_profile *column, sheaf_string cell) {
    static const char *const units[] = {"%", "$", "€", "£", "¥"};
    if (sheaf_cell_is_missing(cell))
        return &column->gaps;
    if (!sheaf_cell_looks_numeric(cell))
        return &column->texts;
    size_t dashes = count_marks((sheaf_string){cell.bytes + 1, cell.size - 1}, "-");
    if (dashes == 1 || count_marks(cell, "<>+"))
        return &column->texts;
    for (size_t i = 0; i < SHEAF_COUNT(units); i++)
        if (memmem(cell.bytes, cell.size, units[i], strlen(units[i])))
            return &column->amounts;
    return dashes || count_marks(cell, "./:") > 1 ? &column->dates : &column->texts;
}

static sheaf_status add_cell(const sheaf_csv *csv, sheaf_string cell,
                             sheaf_column_profile *column) {
    sheaf_number number;
    bool is_number = sheaf_cell_number(cell, csv->numerals, &number);
    SHEAF_TRY(sheaf_check_word(cell));
    if (is_number)
        SHEAF_TRY(sheaf_column_add_number(column, number));
    else
        ++*tally_of(column, cell);
    column->has_empty_cells |= !cell.size;
    return cell.size ? sheaf_column_add_value(column, cell) : SHEAF_OK;
}

/* `columns` has room for the place of each of the profile's in this file. */
static sheaf_status add_rows(sheaf_csv *csv, size_t *columns, sheaf_profile *profile) {
    for (size_t i = 0; i < profile->columns.count; i++)
        SHEAF_TRY(sheaf_csv_require(csv, profile->columns.items[i].name, &columns[i]));
    SHEAF_TRY(sheaf_csv_detect_numerals(csv, columns, profile->columns.count));
    for (sheaf_record record;; profile->rows++) {
        SHEAF_TRY(sheaf_csv_next(csv, &record));
        if (!record.count)
            return SHEAF_OK;
        for (size_t i = 0; i < profile->columns.count; i++)
            SHEAF_TRY(sheaf_csv_locate(
                csv, &record, columns[i],
                add_cell(csv, record.cells[columns[i]], &profile->columns.items[i])));
    }
}

/* The first file decides the columns, and those without a name are passed over. */
static sheaf_status add_table(sheaf_csv *csv, const sheaf_hints *hints, sheaf_profile *profile) {
    bool is_first = !profile->columns.count;
    SHEAF_TRY(sheaf_csv_allow_no_header(csv, hints));
    profile->has_no_header = csv->dialect.has_no_header;
    for (size_t i = 0; is_first && i < csv->names->count; i++)
        if (*(const char *)csv->names->items[i])
            SHEAF_TRY(sheaf_profile_add_column(profile, csv->names->items[i]));
    SHEAF_SCOPED_MEMORY size_t *columns = sheaf_allocate(profile->columns.count, sizeof *columns);
    return columns ? add_rows(csv, columns, profile) : sheaf_no_memory();
}

static sheaf_status add_file(const sheaf_source *source, const char *path, sheaf_profile *profile) {
    sheaf_hints hints = {0};
    sheaf_hints_add(&hints,
                    source->labels ? sheaf_string_table_word(source->labels, 0).bytes : NULL);
    sheaf_hints_add(&hints, source->client);
    sheaf_input *input = NULL;
    sheaf_csv *csv = NULL;
    sheaf_status status = sheaf_input_open((sheaf_location){.path = path}, &input);
    if (!status)
        status = sheaf_csv_open(input, &source->dialect, &hints, &csv);
    if (!status)
        status = add_table(csv, &hints, profile);
    sheaf_release(csv);
    sheaf_release(input);
    return sheaf_annotate(status, "%s", path);
}

sheaf_status sheaf_profile_table(const sheaf_source *source, sheaf_profile *out) {
    sheaf_client_index *client_index;
    SHEAF_TRY(sheaf_source_list(source, NULL, &client_index));
    if (!client_index)
        return add_file(source, source->x_path, out);
    sheaf_status status = SHEAF_OK;
    for (char path[PATH_MAX]; !status && out->files < client_index->files.count; out->files++)
        status = add_file(source, sheaf_client_index_path(client_index, out->files, path), out);
    sheaf_release(client_index);
    return status;
}

const sheaf_column_profile *sheaf_profile_find(const sheaf_profile *profile, const char *name) {
    const sheaf_column_profile *found = NULL;
    for (size_t i = 0; i < profile->columns.count; i++) {
        const sheaf_column_profile *column = &profile->columns.items[i];
        if (!strcmp(column->name, name))
            return column;
        if (!found &&
            sheaf_same_name(sheaf_string_of(column->name), sheaf_cell_trim(sheaf_string_of(name))))
            found = column;
    }
    return found;
}

void sheaf_profile_clear(sheaf_profile *profile) {
    for (size_t i = 0; i < profile->columns.count; i++) {
        sheaf_release(profile->columns.items[i].name);
        sheaf_release(profile->columns.items[i].values);
        sheaf_release(profile->columns.items[i].wholes);
    }
    sheaf_free(profile->columns.items);
    *profile = (sheaf_profile){0};
}
