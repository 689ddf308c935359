/* Names that a program has not bound: a library's ops, the forms that take a type, and the
 * builder's built-ins. */
#include "computations/op.h"
#include "serialization/notation/parser.h"
#include "serialization/notation/words.h"
#include "serialization/utf8.h"

/* The comma that comes before a form's last part, and the type there. Gives the type's place. */
static sheaf_status parse_last_type(sheaf_parser *parser, size_t *place, sheaf_type **out) {
    SHEAF_TRY(sheaf_scanner_expect(&parser->scanner, ','));
    *place = sheaf_parser_place(parser);
    return sheaf_parse_type(parser, out);
}

static sheaf_status parse_const(sheaf_parser *parser, sheaf_node **out) {
    sheaf_type *type;
    SHEAF_TRY(sheaf_parse_type(parser, &type));
    SHEAF_TRY(sheaf_scanner_expect(&parser->scanner, ','));
    return sheaf_parse_constant(parser, type, out);
}

static sheaf_status parse_zeros(sheaf_parser *parser, sheaf_node **out) {
    size_t place = sheaf_parser_place(parser);
    sheaf_type *type;
    SHEAF_TRY(sheaf_parse_type(parser, &type));
    return sheaf_parser_built(parser, place, sheaf_build_zeros(parser->builder, type), out);
}

static sheaf_status parse_cast(sheaf_parser *parser, sheaf_node **out) {
    size_t start = sheaf_parser_place(parser), place;
    sheaf_type *type;
    SHEAF_TRY(sheaf_parse_expression(parser, out));
    SHEAF_TRY(parse_last_type(parser, &place, &type));
    if (type->kind != SHEAF_TENSOR || type->tensor.rank)
        return sheaf_parser_fail_at(
            parser, place,
            sheaf_fail(SHEAF_INVALID, "cast: expected a dtype, found %s", sheaf_label(type).text));
    return sheaf_parser_built(parser, start,
                              sheaf_build_cast(parser->builder, *out, type->tensor.dtype), out);
}

static sheaf_status parse_widen(sheaf_parser *parser, sheaf_node **out) {
    size_t start = sheaf_parser_place(parser), place;
    sheaf_type *type;
    SHEAF_TRY(sheaf_parse_expression(parser, out));
    SHEAF_TRY(parse_last_type(parser, &place, &type));
    return sheaf_parser_built(parser, start, sheaf_build_widened(parser->builder, *out, type), out);
}

static sheaf_status parse_data(sheaf_parser *parser, sheaf_node **out) {
    const char *uri;
    size_t place;
    sheaf_type *type;
    sheaf_value *data;
    SHEAF_TRY(sheaf_parse_quoted(parser, "a URI", &uri));
    SHEAF_TRY(parse_last_type(parser, &place, &type));
    SHEAF_TRY(sheaf_parser_fail_at(parser, place, sheaf_value_data(uri, type, &data)));
    sheaf_node *node = sheaf_build_literal(parser->builder, data);
    sheaf_release(data);
    return sheaf_parser_built(parser, place, node, out);
}

/* Each parses what stands between its parentheses. */
static const struct typed_form {
    const char *name;
    sheaf_status (*parse)(sheaf_parser *parser, sheaf_node **out);
} typed_forms[] = {
    {"cast", parse_cast},   {"const", parse_const}, {"data", parse_data},
    {"widen", parse_widen}, {"zeros", parse_zeros},
};

const char *sheaf_predefined_at(size_t index) {
    return index < SHEAF_COUNT(typed_forms) ? typed_forms[index].name
                                            : sheaf_builtin_at(index - SHEAF_COUNT(typed_forms));
}

static const struct typed_form *typed_form_named(const char *name) {
    for (size_t i = 0; i < SHEAF_COUNT(typed_forms); i++)
        if (!strcmp(typed_forms[i].name, name))
            return &typed_forms[i];
    return NULL;
}

static void suggest_name(const sheaf_parser *parser, sheaf_suggestion *suggestion) {
    sheaf_symbols_suggest(&parser->values, suggestion);
    sheaf_library_suggest(parser->library, suggestion);
    for (size_t i = 0; sheaf_predefined_at(i); i++)
        sheaf_suggestion_consider(suggestion, sheaf_predefined_at(i));
}

static const sheaf_namespace names = {"name", .suggest = suggest_name};

static bool has_labels(sheaf_field_nodes fields) {
    for (size_t i = 0; i < fields.count; i++)
        if (fields.labels[i])
            return true;
    return false;
}

/* Operands that have names are one struct, as they are in any call. */
static sheaf_status parse_operands(sheaf_parser *parser, size_t place, const sheaf_library *library,
                                   const char *name, sheaf_node **out) {
    size_t count;
    SHEAF_TRY(sheaf_parse_fields(parser, ')', &count));
    sheaf_field_nodes fields = sheaf_parser_pop_fields(parser, count);
    const char *advice = NULL;
    if (has_labels(fields)) {
        *out = sheaf_build_argument(parser->builder, fields);
        fields = (sheaf_field_nodes){1, .nodes = out};
        if (sheaf_op_named(name) || sheaf_composite_named(name))
            advice = "give the operands in order, without names";
    }
    sheaf_node *node =
        sheaf_build_apply_with(parser->builder, library, name, fields.count, fields.nodes);
    return sheaf_advise(sheaf_parser_built(parser, place, node, out), advice);
}

/* `library` is the one that has this name, or NULL. */
static sheaf_status parse_application(sheaf_parser *parser, const sheaf_library *library,
                                      sheaf_string word, sheaf_node **out) {
    size_t place = parser->scanner.offset - word.size;
    sheaf_excerpt name = sheaf_excerpt_of(word.bytes, word.size);
    const struct typed_form *form = library ? NULL : typed_form_named(name.text);
    if (!library && !form && !sheaf_is_builtin(name.text))
        return sheaf_parser_unknown(parser, &names, word,
                                    sheaf_advice_on_name(parser->scanner, word));
    if (!sheaf_scanner_take(&parser->scanner, '('))
        return sheaf_parser_fail_at(
            parser, place,
            sheaf_fail(SHEAF_INVALID,
                       "%s is %s and can only be called; to pass it on, wrap it in a function",
                       name.text, library ? "an op" : "built in"));
    if (!form)
        return parse_operands(parser, place, library, name.text, out);
    SHEAF_TRY(form->parse(parser, out));
    return sheaf_scanner_expect(&parser->scanner, ')');
}

sheaf_status sheaf_parse_builtin(sheaf_parser *parser, sheaf_string word, sheaf_node **out) {
    if (sheaf_library_op_named(parser->library, sheaf_excerpt_of(word.bytes, word.size).text))
        return parse_application(parser, parser->library, word, out);
    if (sheaf_string_is(word, SHEAF_BUILTIN_QUALIFIER) && sheaf_scanner_take(&parser->scanner, '.'))
        word = sheaf_take_word(parser);
    return word.size ? parse_application(parser, NULL, word, out)
                     : sheaf_scanner_expected(&parser->scanner, "the name of a built-in");
}
