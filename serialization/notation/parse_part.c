/* A program among definitions and options: see part.h. */
#include "serialization/json/text.h"
#include "serialization/notation/parser.h"
#include "serialization/notation/part.h"
#include "serialization/notation/words.h"

typedef struct sheaf_part_options {
    sheaf_json root;
    SHEAF_VECTOR(void *) mentioned; /* iterators, for jansson shares one value among all `true`s */
    sheaf_index by_address;
} sheaf_part_options;

/* Takes `text`, which spells a literal. */
static sheaf_status parse_spelled(sheaf_parser *parser, sheaf_text *text, sheaf_node **out) {
    char *spelled;
    SHEAF_TRY(sheaf_text_finish(text, &spelled));
    sheaf_scanner program = parser->scanner;
    parser->scanner = sheaf_scanner_start(spelled, strlen(spelled));
    sheaf_status status = sheaf_parse_literal(parser, out);
    parser->scanner = program;
    sheaf_release(spelled);
    return status;
}

static sheaf_status build_option(sheaf_parser *parser, sheaf_json option, sheaf_node **out) {
    sheaf_builder *builder = parser->builder;
    if (!json_is_number(option.value)) { /* JSON spells the rest as the notation does */
        sheaf_text text = {0};
        sheaf_text_json(&text, option.value, 0);
        return sheaf_annotate(parse_spelled(parser, &text, out), "%s", option.path);
    }
    sheaf_number number = json_is_integer(option.value)
                              ? sheaf_number_of_integer(json_integer_value(option.value))
                              : sheaf_number_of_real(json_real_value(option.value));
    number.is_whole_option = number.written_whole;
    *out = sheaf_build_number(builder, number);
    return sheaf_retain(sheaf_builder_status(builder));
}

static sheaf_status refuse_missing(sheaf_json object, const char *key) {
    sheaf_suggestion given = {.word = key};
    for (void *at = json_object_iter(object.value); at;
         at = json_object_iter_next(object.value, at))
        sheaf_suggestion_consider(&given, json_object_iter_key(at));
    if (given.is_likely)
        return sheaf_fail(SHEAF_INVALID, "%s has no \"%s\"; it has \"%s\"", object.path, key,
                          given.nearest);
    return sheaf_fail(SHEAF_INVALID, "%s has no \"%s\"; give it a value there", object.path, key);
}

static bool is_entry(const void *item, const void *key) {
    return item == key;
}

static bool is_mentioned(const sheaf_part_options *options, const void *entry) {
    return sheaf_index_find(&options->by_address, sheaf_hash_word(0, (uintptr_t)entry), is_entry,
                            entry);
}

static sheaf_status mention(sheaf_part_options *options, void *entry) {
    if (is_mentioned(options, entry))
        return SHEAF_OK;
    SHEAF_TRY(SHEAF_PUSH(&options->mentioned, entry));
    return sheaf_index_add(&options->by_address, sheaf_hash_word(0, (uintptr_t)entry), entry);
}

/* Follows the keys after the word `options`. `last` is where the last of them starts. */
static sheaf_status find_option(sheaf_parser *parser, size_t *last, sheaf_json *out) {
    sheaf_json option = parser->options->root;
    size_t place;
    do {
        const char *key;
        if (!sheaf_scanner_take(&parser->scanner, '.'))
            return sheaf_scanner_expected(&parser->scanner, "'.' and the name of an option");
        place = sheaf_parser_place(parser);
        SHEAF_TRY(sheaf_parse_field_name(parser, &key));
        void *entry = json_object_iter_at(option.value, key);
        if (!entry)
            return sheaf_parser_fail_at(parser, place, refuse_missing(option, key));
        SHEAF_TRY(mention(parser->options, entry));
        option = sheaf_json_required(option, key);
    } while (json_is_object(option.value));
    *last = place;
    *out = option;
    return SHEAF_OK;
}

sheaf_status sheaf_parse_option(sheaf_parser *parser, sheaf_node **out) {
    size_t place = 0;
    sheaf_json option = {0};
    SHEAF_TRY(find_option(parser, &place, &option));
    return sheaf_parser_fail_at(parser, place, build_option(parser, option, out));
}

sheaf_status sheaf_parse_size_option(sheaf_parser *parser, int64_t *out) {
    size_t place = 0;
    sheaf_json option = {0};
    SHEAF_TRY(find_option(parser, &place, &option));
    option.file = NULL; /* the error is in the program's */
    return sheaf_parser_fail_at(parser, place, sheaf_json_integer(option, 0, INT32_MAX, out));
}

/* Copies the list that starts here, with each option's JSON in its place, and counts those. */
static sheaf_status spell_list(sheaf_parser *parser, sheaf_text *text, size_t *options) {
    sheaf_scanner *scanner = &parser->scanner;
    for (size_t depth = 0;;) {
        size_t end = scanner->offset, start = sheaf_parser_place(parser);
        int next = sheaf_scanner_peek(scanner);
        if (next == SHEAF_END_OF_TEXT)
            return SHEAF_OK;
        sheaf_text_put(text, start > end ? " " : "");
        if (sheaf_scanner_take_word(scanner, "options")) {
            sheaf_json option = {0};
            SHEAF_TRY(find_option(parser, &start, &option));
            sheaf_text_put(text, " ");
            sheaf_text_json(text, option.value, 0);
            sheaf_text_put(text, " ");
            ++*options;
            continue;
        }
        if (next == '"')
            SHEAF_TRY(sheaf_parser_skip_string(parser));
        else
            scanner->offset++;
        sheaf_text_printf(text, "%.*s", (int)(scanner->offset - start), scanner->text + start);
        depth = depth + (next == '[') - (next == ']');
        if (!depth)
            return SHEAF_OK;
    }
}

sheaf_status sheaf_parse_list_of_part(sheaf_parser *parser, sheaf_node **out) {
    size_t place = sheaf_parser_place(parser), options = 0;
    sheaf_text text = {0};
    sheaf_status status = spell_list(parser, &text, &options);
    if (!status && options)
        return sheaf_parser_fail_at(parser, place, parse_spelled(parser, &text, out));
    sheaf_text_discard(&text);
    SHEAF_TRY(status);
    parser->scanner.offset = place;
    return sheaf_parse_literal(parser, out);
}

/* An option that changes nothing is most likely misspelled. */
static sheaf_status check_mentioned(const sheaf_part_options *options, sheaf_json object,
                                    const char *file) {
    for (void *at = json_object_iter(object.value); at;
         at = json_object_iter_next(object.value, at)) {
        const char *key = json_object_iter_key(at);
        sheaf_suggestion used = {.word = key};
        if (is_mentioned(options, at)) {
            SHEAF_TRY(check_mentioned(options, sheaf_json_required(object, key), file));
            continue;
        }
        for (size_t i = 0; i < options->mentioned.count; i++)
            sheaf_suggestion_consider(&used, json_object_iter_key(options->mentioned.items[i]));
        if (!used.nearest)
            return sheaf_json_fail(object, "unknown key \"%s\": %s has no options", key, file);
        if (!used.is_likely)
            return sheaf_json_fail(object, "unknown key \"%s\", which %s never uses", key, file);
        return sheaf_json_fail(object,
                               "unknown key \"%s\", which %s never uses; did you mean \"%s\"?", key,
                               file, used.nearest);
    }
    return SHEAF_OK;
}

static sheaf_status define(sheaf_parser *parser, const sheaf_definition *definitions) {
    for (const sheaf_definition *each = definitions; each->name; each++) {
        sheaf_string name = sheaf_string_of(each->name);
        SHEAF_TRY(each->type ? sheaf_symbols_bind(&parser->aliases, name, (void *)each->type)
                             : sheaf_symbols_bind(&parser->values, name, each->node));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_parse_part(sheaf_builder *builder, const sheaf_part_source *source,
                              sheaf_node **out) {
    SHEAF_TRY(sheaf_retain(sheaf_builder_status(builder)));
    sheaf_parser parser;
    sheaf_part_options options = {.root = source->options};
    sheaf_status status = sheaf_parser_open(&parser, source->text.bytes, source->text.size);
    parser.builder = sheaf_retain(builder);
    parser.options = &options;
    parser.library = source->options.library;
    if (!status)
        status = define(&parser, source->definitions);
    if (!status)
        status = sheaf_parse_to_end(&parser, out);
    status = sheaf_parser_close(&parser, source->file, status);
    if (!status)
        status = check_mentioned(&options, options.root, source->file);
    sheaf_free(options.mentioned.items);
    sheaf_index_clear(&options.by_address);
    return status;
}
