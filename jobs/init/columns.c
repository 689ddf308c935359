/* Guessing what each column of a table is for. */
#include <string.h>
#include <strings.h>

#include "datasets/formats/string_table.h"
#include "datasets/json_builder.h"
#include "jobs/init/draft.h"
#include "serialization/utf8.h"

enum {
    MOST_CATEGORIES = 100,
    FEW_VALUES = 20
};

static const char *const label_names[] = {"label",   "target",    "class", "y",
                                          "outcome", "diagnosis", NULL};
static const char *const client_names[] = {
    "client", "site",   "hospital", "clinic",      "center", "centre", "institution", "school",
    "branch", "device", "user",     "participant", "silo",   "party",  "writer",      NULL};

static sheaf_excerpt name_of(const sheaf_column_profile *column) {
    return sheaf_excerpt_of(column->name, strlen(column->name));
}

/* "site", "Site ID" and "site_name" all count as "site". */
static bool is_called(const sheaf_column_profile *column, const char *word) {
    if (strncasecmp(column->name, word, strlen(word)) != 0)
        return false;
    const char *rest = column->name + strlen(word);
    rest += strspn(rest, " _-");
    return !*rest || !strcasecmp(rest, "id") || !strcasecmp(rest, "name");
}

static const sheaf_column_profile *guess(const sheaf_profile *profile, const char *const *words,
                                         const sheaf_column_profile *taken) {
    for (; *words; words++)
        for (size_t i = 0; i < profile->columns.count; i++)
            if (&profile->columns.items[i] != taken &&
                profile->columns.items[i].gaps < profile->rows &&
                is_called(&profile->columns.items[i], *words))
                return &profile->columns.items[i];
    return NULL;
}

/* Suggests a name that is a likely typo, and otherwise lists them. */
static sheaf_status refuse_column(const sheaf_draft *draft, const char *name,
                                  sheaf_string_table *names) {
    sheaf_suggestion suggestion = {.word = name};
    for (size_t i = 0, number; i < draft->profile.columns.count; i++) {
        const char *column = draft->profile.columns.items[i].name;
        sheaf_suggestion_consider(&suggestion, column);
        SHEAF_TRY(sheaf_string_table_add(names, sheaf_string_of(column), &number));
    }
    if (suggestion.nearest && suggestion.edits <= 1 + strlen(name) / 4)
        return sheaf_fail(SHEAF_INVALID, "there is no column \"%s\"; did you mean \"%s\"?", name,
                          suggestion.nearest);
    return sheaf_fail(SHEAF_INVALID, "there is no column \"%s\"; choose one of %s", name,
                      sheaf_string_table_list(names).text);
}

static sheaf_status find_named(const sheaf_draft *draft, const char *name,
                               const sheaf_column_profile **out) {
    *out = name ? sheaf_profile_find(&draft->profile, name) : NULL;
    if (*out || !name)
        return SHEAF_OK;
    sheaf_string_table *names;
    SHEAF_TRY(sheaf_string_table_create(&names));
    sheaf_status status = refuse_column(draft, name, names);
    sheaf_release(names);
    return sheaf_annotate(status, "%s", draft->options.data);
}

static bool is_capital(char byte) {
    return byte >= 'A' && byte <= 'Z';
}

/* As a word of its own: "visit_id" and "VisitID" end in "id", but "lipid" does not. */
static bool ends_in(const char *name, const char *word) {
    if (strlen(name) < strlen(word))
        return false;
    const char *end = name + strlen(name) - strlen(word);
    return !strcasecmp(end, word) &&
           (end == name || strchr(" _-.", end[-1]) || (is_capital(*end) && !is_capital(end[-1])));
}

static bool is_identifier(const sheaf_column_profile *column, size_t rows) {
    static const char *const endings[] = {"id", "nr", "nr.", "no", "no.", "#", "unnamed: 0"};
    size_t values = sheaf_string_table_count(column->values);
    bool is_named = is_called(column, "index") || is_called(column, "row");
    for (size_t i = 0; i < SHEAF_COUNT(endings); i++)
        is_named = is_named || ends_in(column->name, endings[i]);
    return is_named && !column->has_fractions && (values > MOST_CATEGORIES || values > rows / 2);
}

static bool has_few_values(const sheaf_column_profile *column) {
    return sheaf_string_table_count(column->values) <= FEW_VALUES;
}

/* A few stray cells among numbers are mistakes, which training names, and not categories. */
static bool is_quantity(const sheaf_column_profile *column) {
    size_t words = sheaf_column_words(column);
    return !words ||
           (column->numbers > words && (column->has_fractions || !has_few_values(column)));
}

static bool holds_mostly(const sheaf_column_profile *column, size_t cells) {
    return 2 * cells > column->numbers + sheaf_column_words(column);
}

/* Why the column is of no use as a feature, or NULL. */
static const char *objection_to(const sheaf_column_profile *column, size_t rows) {
    size_t values = sheaf_string_table_count(column->values);
    if (column->gaps == rows)
        return "it is empty";
    if (is_identifier(column, rows))
        return "it looks like an identifier";
    if (holds_mostly(column, column->dates))
        return "it holds dates or times";
    if (holds_mostly(column, column->amounts))
        return "its numbers have a percent or currency sign; to use it, save them without";
    if (is_quantity(column) || (values <= MOST_CATEGORIES && (values <= rows / 2 || values <= 2)))
        return NULL;
    return "it has too many different texts to be categories";
}

/* Exports often end in remarks, a date, or a column that is the same in every row. */
static bool may_be_label(const sheaf_column_profile *column, size_t rows) {
    if (column->gaps == rows || sheaf_string_table_count(column->values) < 2 ||
        holds_mostly(column, column->dates))
        return false;
    bool is_prose = holds_mostly(column, column->texts) &&
                    sheaf_string_table_count(column->values) > (rows - column->gaps) / 2;
    return has_few_values(column) || !(is_prose || is_identifier(column, rows));
}

static sheaf_status choose_roles(sheaf_draft *draft, const sheaf_column_profile **client) {
    const sheaf_profile *profile = &draft->profile;
    SHEAF_TRY(find_named(draft, draft->options.label, &draft->label));
    SHEAF_TRY(find_named(draft, draft->options.client, client));
    if (!*client && !profile->files && (*client = guess(profile, client_names, draft->label)))
        sheaf_draft_note(draft, "the column \"%s\" is taken to name each row's client",
                         name_of(*client).text);
    if (!draft->label)
        draft->label = guess(profile, label_names, *client);
    for (size_t i = profile->columns.count; !draft->label && i--;)
        if (&profile->columns.items[i] != *client &&
            may_be_label(&profile->columns.items[i], profile->rows))
            draft->label = &profile->columns.items[i];
    if (!draft->label)
        return sheaf_fail(SHEAF_INVALID, "%s: no column is left to predict; name the label",
                          draft->options.data);
    if (draft->label == *client)
        return sheaf_fail(
            SHEAF_INVALID,
            "%s: the label and the client are the same column; choose another for one",
            draft->options.data);
    if (!draft->options.label)
        sheaf_draft_note(draft, "the column \"%s\" is taken as the label to predict",
                         name_of(draft->label).text);
    if (holds_mostly(draft->label, draft->label->amounts) && !has_few_values(draft->label))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: the numbers of \"%s\" have a percent or currency sign; save them "
                          "without, or name another label",
                          draft->options.data, name_of(draft->label).text);
    return SHEAF_OK;
}

static bool has_gaps(const sheaf_column_profile *column) {
    return column && (is_quantity(column) ? column->gaps > 0 : column->has_empty_cells);
}

static void note_mixture(const sheaf_draft *draft, const sheaf_column_profile *column) {
    size_t words = sheaf_column_words(column);
    if (words && column->numbers > words)
        sheaf_draft_note(draft, "the column \"%s\" has text in %zu cell%s among its numbers, %s",
                         name_of(column).text, words, words == 1 ? "" : "s",
                         is_quantity(column) ? "which training will refuse"
                                             : "so each of its values is taken as a category");
}

static sheaf_status note_near_duplicates(const sheaf_draft *draft,
                                         const sheaf_column_profile *column) {
    sheaf_word_list near_duplicates;
    SHEAF_TRY(sheaf_describe_near_duplicates(column->values, &near_duplicates));
    if (*near_duplicates.text)
        sheaf_draft_note(draft, "in the column \"%s\", %s", name_of(column).text,
                         near_duplicates.text);
    return SHEAF_OK;
}

static sheaf_status check_spellings(const sheaf_draft *draft, const sheaf_column_profile *client) {
    for (size_t i = 0; i < draft->profile.columns.count; i++) {
        const sheaf_column_profile *column = &draft->profile.columns.items[i];
        bool has_words = !is_quantity(column) &&
                         (!objection_to(column, draft->profile.rows) || column == draft->label);
        if (has_words && column != client)
            SHEAF_TRY(note_near_duplicates(draft, column));
    }
    return client ? note_near_duplicates(draft, client) : SHEAF_OK;
}

/* Returns whether any of them has missing values. */
static bool choose_features(sheaf_draft *draft, const sheaf_column_profile *client) {
    json_t *features = json_array(), *categorical = json_array();
    bool any_gaps = false;
    for (size_t i = 0; i < draft->profile.columns.count; i++) {
        const sheaf_column_profile *column = &draft->profile.columns.items[i];
        if (column == client || column == draft->label)
            continue;
        const char *objection = objection_to(column, draft->profile.rows);
        if (objection) {
            sheaf_draft_note(draft, "the column \"%s\" is left out: %s", name_of(column).text,
                             objection);
            continue;
        }
        features = sheaf_json_append(features, json_string(column->name));
        if (!is_quantity(column))
            categorical = sheaf_json_append(categorical, json_string(column->name));
        note_mixture(draft, column);
        draft->input.sizes[0] +=
            is_quantity(column) ? 1 : (int64_t)sheaf_string_table_count(column->values);
        any_gaps = any_gaps || has_gaps(column);
    }
    draft->train = sheaf_json_put(draft->train, "features", features);
    if (!categorical || json_array_size(categorical))
        draft->data = sheaf_json_put(draft->data, "categorical", categorical);
    else
        json_decref(categorical);
    return any_gaps;
}

sheaf_status sheaf_draft_table(sheaf_draft *draft, const sheaf_source *source) {
    const sheaf_column_profile *client = NULL;
    SHEAF_TRY(sheaf_profile_table(source, &draft->profile));
    if (!draft->profile.rows)
        return sheaf_fail(SHEAF_INVALID, "%s: there are no examples", draft->options.data);
    SHEAF_TRY(choose_roles(draft, &client));
    draft->labels = draft->input.rank = 1;
    draft->clients = client ? sheaf_string_table_count(client->values) : draft->profile.files;
    if (draft->profile.has_no_header) {
        draft->train = sheaf_json_put(draft->train, "header", json_false());
        sheaf_draft_note(draft, "there is no header, so the columns go by their numbers");
    }
    draft->train = sheaf_json_put(draft->train, "label", json_string(draft->label->name));
    if (client)
        draft->train = sheaf_json_put(draft->train, "client", json_string(client->name));
    if (choose_features(draft, client) || has_gaps(draft->label) ||
        (client && client->has_empty_cells)) {
        draft->data = sheaf_json_put(draft->data, "missing", json_string("mean"));
        sheaf_draft_note(draft, "some cells are empty: a number becomes its column's mean, and a "
                                "row without its label or client is dropped");
    }
    SHEAF_TRY(check_spellings(draft, client));
    draft->data = sheaf_json_put(draft->data, "standardize", json_true());
    return draft->input.sizes[0]
               ? SHEAF_OK
               : sheaf_fail(SHEAF_INVALID, "%s: no column is left to be a feature",
                            draft->options.data);
}
