/* Parses types.
 *
 * type    = base { "*" | "@" placement }
 * base    = word [ "[" sizes "]" ] | "<" fields ">" | "(" [ type ] "->" type ")" | "(" type ")"
 *         | "{" type "}" "@" "CLIENTS" */
#include "base/limits.h"
#include "serialization/notation/parser.h"
#include "serialization/notation/words.h"

static sheaf_status parse_type(sheaf_parser *parser, size_t depth, sheaf_type **out);

/* Takes the `status` of making `*type`, and the type itself, which the parser then keeps. */
static sheaf_status keep(sheaf_parser *parser, size_t place, sheaf_status status,
                         sheaf_type *const *type) {
    return status ? sheaf_parser_fail_at(parser, place, status)
                  : sheaf_arena_hold(&parser->arena, *type);
}

static void suggest_type(const sheaf_parser *parser, sheaf_suggestion *suggestion) {
    sheaf_symbols_suggest(&parser->aliases, suggestion);
    for (size_t i = 0; i < SHEAF_DTYPE_COUNT; i++)
        sheaf_suggestion_consider(suggestion, sheaf_dtypes[i].name);
}

static const sheaf_namespace types = {
    "type", suggest_type,
    "define it with `let type`, or if a job does, check this with `sheaf train JOB --emit`"};

static sheaf_status parse_size(sheaf_parser *parser, int64_t *out) {
    *out = SHEAF_ANY_SIZE;
    if (sheaf_scanner_take(&parser->scanner, '?'))
        return SHEAF_OK;
    size_t place = sheaf_parser_place(parser);
    if (parser->options && sheaf_string_is(sheaf_take_word(parser), "options"))
        return sheaf_parse_size_option(parser, out);
    parser->scanner.offset = place;
    return sheaf_parse_count(parser, "a size or ?", out);
}

/* What follows a dtype. */
static sheaf_status parse_shape(sheaf_parser *parser, sheaf_dtype dtype, sheaf_type **out) {
    size_t place = sheaf_parser_place(parser), rank = 0;
    int64_t sizes[SHEAF_MAX_RANK];
    for (bool more = sheaf_scanner_take(&parser->scanner, '['); more;) {
        SHEAF_TRY(sheaf_scanner_next_item(&parser->scanner, rank, ']', &more));
        if (more && rank == SHEAF_MAX_RANK)
            return sheaf_parser_too_many_axes(parser);
        if (more)
            SHEAF_TRY(parse_size(parser, &sizes[rank++]));
    }
    return keep(parser, place, sheaf_type_tensor(dtype, rank, sizes, out), out);
}

static sheaf_status parse_named(sheaf_parser *parser, sheaf_type **out) {
    sheaf_string name = sheaf_take_word(parser);
    if (!name.size)
        return sheaf_scanner_expected(&parser->scanner, "a type");
    sheaf_type *alias = sheaf_symbols_find(&parser->aliases, name);
    sheaf_dtype dtype;
    if (alias && alias->kind == SHEAF_TENSOR && !alias->tensor.rank)
        return parse_shape(parser, alias->tensor.dtype, out);
    if (!alias && sheaf_dtype_named(name.bytes, name.size, &dtype))
        return parse_shape(parser, dtype, out);
    *out = alias;
    return alias ? SHEAF_OK
                 : sheaf_parser_unknown(parser, &types, name, sheaf_advice_on_type(name));
}

sheaf_status sheaf_parser_pop_struct(sheaf_parser *parser, size_t place, size_t count,
                                     sheaf_type **out) {
    parser->labels.count -= count;
    parser->types.count -= count;
    const char *const *names = parser->labels.items + parser->labels.count;
    sheaf_type *const *fields = parser->types.items + parser->types.count;
    return keep(parser, place, sheaf_type_struct(count, names, fields, out), out);
}

static sheaf_status parse_struct(sheaf_parser *parser, size_t place, size_t depth,
                                 sheaf_type **out) {
    for (size_t count = 0;; count++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(&parser->scanner, count, '>', &more));
        if (!more)
            return sheaf_parser_pop_struct(parser, place, count, out);
        sheaf_type *field;
        SHEAF_TRY(sheaf_parse_label(parser));
        SHEAF_TRY(parse_type(parser, depth, &field));
        SHEAF_TRY(SHEAF_PUSH(&parser->types, field));
    }
}

static sheaf_status parse_function(sheaf_parser *parser, size_t place, size_t depth,
                                   sheaf_type **out) {
    sheaf_type *parameter = NULL, *result;
    if (!sheaf_take_arrow(parser)) {
        SHEAF_TRY(parse_type(parser, depth, &parameter));
        *out = parameter;
        if (sheaf_scanner_take(&parser->scanner, ')'))
            return SHEAF_OK;
        if (!sheaf_take_arrow(parser))
            return sheaf_scanner_expected(&parser->scanner, "'->'");
    }
    SHEAF_TRY(parse_type(parser, depth, &result));
    SHEAF_TRY(sheaf_scanner_expect(&parser->scanner, ')'));
    return keep(parser, place, sheaf_type_function(parameter, result, out), out);
}

static sheaf_status parse_per_client(sheaf_parser *parser, size_t place, size_t depth,
                                     sheaf_type **out) {
    sheaf_type *member;
    SHEAF_TRY(parse_type(parser, depth, &member));
    SHEAF_TRY(sheaf_scanner_expect(&parser->scanner, '}'));
    if (!sheaf_scanner_take(&parser->scanner, '@') ||
        !sheaf_scanner_take_word(&parser->scanner, "CLIENTS"))
        return sheaf_scanner_expected(&parser->scanner, "@CLIENTS after a type in braces");
    return keep(parser, place, sheaf_type_federated(member, SHEAF_AT_CLIENTS, out), out);
}

static sheaf_status parse_base(sheaf_parser *parser, size_t depth, sheaf_type **out) {
    size_t place = sheaf_parser_place(parser);
    if (sheaf_scanner_take(&parser->scanner, '<'))
        return parse_struct(parser, place, depth, out);
    if (sheaf_scanner_take(&parser->scanner, '('))
        return parse_function(parser, place, depth, out);
    if (sheaf_scanner_take(&parser->scanner, '{'))
        return parse_per_client(parser, place, depth, out);
    return parse_named(parser, out);
}

static sheaf_status parse_placement(sheaf_parser *parser, size_t place, sheaf_type **type) {
    bool at_server = sheaf_scanner_take_word(&parser->scanner, "SERVER");
    if (!at_server && !sheaf_scanner_take_word(&parser->scanner, "CLIENTS"))
        return sheaf_scanner_expected(&parser->scanner, "SERVER or CLIENTS");
    sheaf_placement placement = at_server ? SHEAF_AT_SERVER : SHEAF_AT_ALL_CLIENTS;
    return keep(parser, place, sheaf_type_federated(*type, placement, type), type);
}

static sheaf_status parse_type(sheaf_parser *parser, size_t depth, sheaf_type **out) {
    if (depth > SHEAF_MAX_DEPTH)
        return sheaf_parser_too_deep(parser, "type");
    SHEAF_TRY(parse_base(parser, depth + 1, out));
    for (;;) {
        size_t place = sheaf_parser_place(parser);
        if (sheaf_scanner_take(&parser->scanner, '*'))
            SHEAF_TRY(keep(parser, place, sheaf_type_sequence(*out, out), out));
        else if (sheaf_scanner_take(&parser->scanner, '@'))
            SHEAF_TRY(parse_placement(parser, place, out));
        else
            return SHEAF_OK;
    }
}

sheaf_status sheaf_parse_type(sheaf_parser *parser, sheaf_type **out) {
    return parse_type(parser, 0, out);
}
