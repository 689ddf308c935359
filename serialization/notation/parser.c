/* The parser's tokens and errors, and its entry points. */
#include "serialization/notation/parser.h"

#include "base/limits.h"
#include "computations/intrinsic.h"
#include "serialization/notation/words.h"
#include "serialization/utf8.h"
#include "sheaf/notation.h"

size_t sheaf_parser_place(sheaf_parser *parser) {
    sheaf_scanner_peek(&parser->scanner);
    return parser->scanner.offset;
}

sheaf_status sheaf_parser_fail_at(sheaf_parser *parser, size_t place, sheaf_status status) {
    if (status)
        parser->scanner.offset = place;
    return status;
}

sheaf_status sheaf_parser_built(sheaf_parser *parser, size_t place, sheaf_node *node,
                                sheaf_node **out) {
    *out = parser->inlines ? sheaf_build_expanded(parser->builder, node) : node;
    /* A part's line numbers are gone by the time its gradients are expanded, so errors in them are
     * found now. */
    if (parser->options && node && node->form == SHEAF_FORM_INTRINSIC &&
        node->detail.intrinsic->id == SHEAF_GRAD)
        sheaf_build_expanded(parser->builder, node);
    return sheaf_parser_fail_at(parser, place, sheaf_retain(sheaf_builder_status(parser->builder)));
}

sheaf_status sheaf_parser_unknown(sheaf_parser *parser, const sheaf_namespace *space,
                                  sheaf_string name, const char *advice) {
    sheaf_excerpt word = sheaf_excerpt_of(name.bytes, name.size);
    sheaf_suggestion suggestion = {.word = word.text};
    space->suggest(parser, &suggestion);
    parser->scanner.offset = (size_t)(name.bytes - parser->scanner.text);
    if (!advice && suggestion.nearest && 2 * suggestion.edits <= name.size + 1)
        return sheaf_fail(SHEAF_INVALID, "unknown %s %s; did you mean %s?", space->noun, word.text,
                          suggestion.nearest);
    if (!advice && parser->builder && !parser->options)
        advice = space->advice;
    return sheaf_advise(sheaf_fail(SHEAF_INVALID, "unknown %s %s", space->noun, word.text), advice);
}

sheaf_status sheaf_parser_too_deep(sheaf_parser *parser, const char *what) {
    sheaf_parser_place(parser);
    return sheaf_fail(SHEAF_INVALID, "this %s is nested deeper than the limit of %d levels", what,
                      SHEAF_MAX_DEPTH);
}

sheaf_status sheaf_parser_too_many_axes(sheaf_parser *parser) {
    sheaf_parser_place(parser);
    return sheaf_fail(SHEAF_INVALID, "this tensor has more axes than the limit of %d",
                      SHEAF_MAX_RANK);
}

static sheaf_string rest_of(sheaf_parser *parser) {
    size_t place = sheaf_parser_place(parser);
    return (sheaf_string){parser->scanner.text + place, parser->scanner.size - place};
}

sheaf_string sheaf_take_word(sheaf_parser *parser) {
    sheaf_string word = rest_of(parser);
    word.size = sheaf_word_length(word);
    parser->scanner.offset += word.size;
    return word;
}

bool sheaf_take_arrow(sheaf_parser *parser) {
    sheaf_string rest = rest_of(parser);
    bool found = rest.size >= 2 && rest.bytes[0] == '-' && rest.bytes[1] == '>';
    parser->scanner.offset += found ? 2 : 0;
    return found;
}

sheaf_status sheaf_parser_keep_name(sheaf_parser *parser, sheaf_string name, const char **out) {
    char *copy = sheaf_arena_allocate(&parser->arena, name.size + 1, 1);
    if (!copy)
        return sheaf_no_memory();
    *out = memcpy(copy, name.bytes, name.size);
    return SHEAF_OK;
}

sheaf_status sheaf_parse_quoted(sheaf_parser *parser, const char *what, const char **out) {
    if (sheaf_scanner_peek(&parser->scanner) != '"')
        return sheaf_scanner_expected(&parser->scanner, what);
    size_t place = sheaf_parser_place(parser);
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text content = {0};
    SHEAF_TRY(sheaf_scanner_string(&parser->scanner, &content));
    sheaf_string name = {content.bytes.items, content.bytes.count};
    if (name.size && !memchr(name.bytes, '\0', name.size))
        return sheaf_parser_keep_name(parser, name, out);
    return sheaf_parser_fail_at(
        parser, place, sheaf_fail(SHEAF_INVALID, "%s can neither be empty nor hold a NUL", what));
}

sheaf_status sheaf_parse_field_name(sheaf_parser *parser, const char **out) {
    sheaf_string word = sheaf_take_word(parser);
    return word.size ? sheaf_parser_keep_name(parser, word, out)
                     : sheaf_parse_quoted(parser, "a field's name", out);
}

sheaf_status sheaf_parse_label(sheaf_parser *parser) {
    sheaf_scanner *scanner = &parser->scanner;
    size_t place = sheaf_parser_place(parser);
    if (sheaf_scanner_peek(scanner) == '"')
        SHEAF_TRY(sheaf_parser_skip_string(parser));
    else
        sheaf_take_word(parser);
    bool labelled = scanner->offset > place && sheaf_scanner_peek(scanner) == '=';
    scanner->offset = place;
    const char *name = NULL;
    if (labelled) {
        SHEAF_TRY(sheaf_parse_field_name(parser, &name));
        sheaf_scanner_take(scanner, '=');
    }
    return SHEAF_PUSH(&parser->labels, name);
}

sheaf_status sheaf_parser_skip_string(sheaf_parser *parser) {
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text content = {0};
    return sheaf_scanner_string(&parser->scanner, &content);
}

/* The stacks get room at once, so that an empty run of fields has an address too. */
sheaf_status sheaf_parser_open(sheaf_parser *parser, const char *text, size_t size) {
    *parser = (sheaf_parser){.scanner = sheaf_scanner_start(text, size)};
    parser->scanner.comments = true;
    SHEAF_TRY(SHEAF_RESERVE(&parser->labels, 1));
    SHEAF_TRY(SHEAF_RESERVE(&parser->types, 1));
    return SHEAF_RESERVE(&parser->nodes, 1);
}

/* An error at the end of the text is shown after its last word, and not on an empty line. */
static void leave_trailing_space(sheaf_scanner *scanner) {
    if (scanner->offset == scanner->size)
        while (scanner->offset && strchr(" \t\r\n", scanner->text[scanner->offset - 1]))
            scanner->offset--;
}

sheaf_status sheaf_parser_close(sheaf_parser *parser, const char *file, sheaf_status status) {
    if (status && parser->builder && !sheaf_builder_status(parser->builder))
        status = sheaf_advise(status, sheaf_advice_on_sign(parser->scanner));
    leave_trailing_space(&parser->scanner);
    sheaf_release(parser->builder);
    sheaf_symbols_clear(&parser->values);
    sheaf_symbols_clear(&parser->aliases);
    sheaf_arena_clear(&parser->arena);
    sheaf_free(parser->labels.items);
    sheaf_free(parser->types.items);
    sheaf_free(parser->nodes.items);
    return sheaf_annotate_with_caret(&parser->scanner, file, status);
}

static sheaf_status expect_end(sheaf_parser *parser, const char *wanted) {
    if (sheaf_scanner_peek(&parser->scanner) == SHEAF_END_OF_TEXT)
        return SHEAF_OK;
    return sheaf_scanner_expected(&parser->scanner, wanted);
}

sheaf_status sheaf_parse_to_end(sheaf_parser *parser, sheaf_node **out) {
    SHEAF_TRY(sheaf_parse_expression(parser, out));
    return expect_end(parser, "an operator or the end of the program");
}

static sheaf_status parse_program(sheaf_parser *parser, sheaf_computation **out) {
    SHEAF_TRY(sheaf_builder_create(&parser->builder));
    size_t place = sheaf_parser_place(parser);
    sheaf_node *result;
    SHEAF_TRY(sheaf_parse_to_end(parser, &result));
    return sheaf_parser_fail_at(parser, place, sheaf_builder_finish(parser->builder, result, out));
}

sheaf_status sheaf_parse_program(const sheaf_library *library, const char *text, size_t size,
                                 const char *file, sheaf_computation **out) {
    sheaf_parser parser;
    sheaf_status status = sheaf_parser_open(&parser, text, size);
    parser.library = library;
    return sheaf_parser_close(&parser, file, status ? status : parse_program(&parser, out));
}

sheaf_status sheaf_locate_inlining_error(const sheaf_library *library, const char *text,
                                         size_t size, const char *file, sheaf_status error) {
    sheaf_parser parser;
    sheaf_computation *program = NULL;
    sheaf_status again = sheaf_parser_open(&parser, text, size);
    parser.library = library;
    parser.inlines = true;
    if (!again)
        again = parse_program(&parser, &program);
    bool found = again && !strcmp(sheaf_status_message(again), sheaf_status_message(error));
    sheaf_release(again);
    sheaf_release(program);
    sheaf_status located = sheaf_parser_close(&parser, file, found ? error : SHEAF_OK);
    return found ? located : sheaf_annotate(error, "%s", file);
}

sheaf_status sheaf_computation_from_text_with(const sheaf_library *library, const char *text,
                                              sheaf_computation **out) {
    return sheaf_parse_program(library, text, strlen(text), NULL, out);
}

sheaf_status sheaf_computation_from_text(const char *text, sheaf_computation **out) {
    return sheaf_computation_from_text_with(NULL, text, out);
}

static sheaf_status parse_lone_type(sheaf_parser *parser, sheaf_type **out) {
    sheaf_type *type;
    SHEAF_TRY(sheaf_parse_type(parser, &type));
    SHEAF_TRY(expect_end(parser, "the end of the type"));
    *out = sheaf_retain(type);
    return SHEAF_OK;
}

sheaf_status sheaf_type_from_text(const char *text, sheaf_type **out) {
    sheaf_parser parser;
    sheaf_status status = sheaf_parser_open(&parser, text, strlen(text));
    return sheaf_parser_close(&parser, NULL, status ? status : parse_lone_type(&parser, out));
}
