/* Parses expressions.
 *
 * expression = { "let" binding { "," binding } "in" } sum
 * binding    = word "=" sum | "type" word "=" type
 * sum        = product { ( "+" | "-" ) product }
 * product    = negation { ( "*" | "/" ) negation }
 * negation   = { "-" } primary { "(" fields ")" | "." name | "[" index "]" }
 * primary    = literal | word | "<" fields ">" | "(" [ [ parameters ] "->" ] expression ")"
 *
 * Every repetition is a loop, so only brackets and a `let` within an operand use the C stack. */
#include "base/limits.h"
#include "serialization/notation/parser.h"
#include "serialization/notation/words.h"

sheaf_status sheaf_parse_fields(sheaf_parser *parser, char closing, size_t *count) {
    for (*count = 0;; ++*count) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(&parser->scanner, *count, closing, &more));
        if (!more)
            return SHEAF_OK;
        sheaf_node *field = NULL;
        SHEAF_TRY(sheaf_parse_label(parser));
        SHEAF_TRY(sheaf_parse_expression(parser, &field));
        SHEAF_TRY(SHEAF_PUSH(&parser->nodes, field));
    }
}

sheaf_field_nodes sheaf_parser_pop_fields(sheaf_parser *parser, size_t count) {
    parser->labels.count -= count;
    parser->nodes.count -= count;
    return (sheaf_field_nodes){count, parser->labels.items + parser->labels.count,
                               parser->nodes.items + parser->nodes.count};
}

sheaf_node *sheaf_build_argument(sheaf_builder *builder, sheaf_field_nodes fields) {
    if (fields.count == 1 && !fields.labels[0])
        return fields.nodes[0];
    return fields.count ? sheaf_build_struct(builder, fields.count, fields.labels, fields.nodes)
                        : NULL;
}

static sheaf_status parse_struct(sheaf_parser *parser, size_t place, sheaf_node **out) {
    size_t count;
    SHEAF_TRY(sheaf_parse_fields(parser, '>', &count));
    sheaf_field_nodes fields = sheaf_parser_pop_fields(parser, count);
    sheaf_node *node = sheaf_build_struct(parser->builder, count, fields.labels, fields.nodes);
    return sheaf_parser_built(parser, place, node, out);
}

/* A name that is about to be bound, and the `sign` after it. */
static sheaf_status parse_new_name(sheaf_parser *parser, char sign, sheaf_string *out) {
    size_t place = sheaf_parser_place(parser);
    *out = sheaf_take_word(parser);
    if (out->size && !sheaf_is_keyword(*out))
        return sheaf_scanner_expect(&parser->scanner, sign);
    parser->scanner.offset = place;
    return sheaf_scanner_expected(&parser->scanner, "a name");
}

/* Pushes their labels and types. */
static sheaf_status parse_parameters(sheaf_parser *parser, size_t *count) {
    for (*count = 0; !sheaf_take_arrow(parser); ++*count) {
        if (*count && !sheaf_scanner_take(&parser->scanner, ','))
            return sheaf_scanner_expected(&parser->scanner, "',' or '->'");
        sheaf_string name;
        const char *label;
        sheaf_type *type;
        SHEAF_TRY(parse_new_name(parser, ':', &name));
        SHEAF_TRY(sheaf_parser_keep_name(parser, name, &label));
        SHEAF_TRY(sheaf_parse_type(parser, &type));
        SHEAF_TRY(SHEAF_PUSH(&parser->labels, label));
        SHEAF_TRY(SHEAF_PUSH(&parser->types, type));
    }
    return SHEAF_OK;
}

static sheaf_status bind(sheaf_parser *parser, size_t place, sheaf_string name, sheaf_node *node) {
    SHEAF_TRY(sheaf_parser_built(parser, place, node, &node));
    return sheaf_symbols_bind(&parser->values, name, node);
}

/* Pops the parameters, opens their function, and binds their names. */
static sheaf_status open_function(sheaf_parser *parser, size_t place, size_t count) {
    sheaf_builder *builder = parser->builder;
    if (count == 1) {
        sheaf_string name = sheaf_string_of(parser->labels.items[--parser->labels.count]);
        sheaf_node *node =
            sheaf_build_parameter(builder, parser->types.items[--parser->types.count]);
        return bind(parser, place, name, sheaf_build_named(builder, node, name.bytes, name.size));
    }
    sheaf_type *type = NULL;
    if (count)
        SHEAF_TRY(sheaf_parser_pop_struct(parser, place, count, &type));
    sheaf_node *parameter;
    SHEAF_TRY(sheaf_parser_built(parser, place, sheaf_build_parameter(builder, type), &parameter));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(bind(parser, place, sheaf_string_of(sheaf_names_at(type->fields.names, i)),
                       sheaf_build_item(builder, parameter, i)));
    return SHEAF_OK;
}

static bool starts_function(sheaf_parser *parser) {
    size_t place = parser->scanner.offset;
    bool found = sheaf_take_arrow(parser) ||
                 (sheaf_take_word(parser).size && sheaf_scanner_take(&parser->scanner, ':'));
    parser->scanner.offset = place;
    return found;
}

static sheaf_status parse_function(sheaf_parser *parser, size_t place, sheaf_node **out) {
    size_t outer = parser->values.bindings.count, count;
    SHEAF_TRY(parse_parameters(parser, &count));
    SHEAF_TRY(open_function(parser, place, count));
    SHEAF_TRY(sheaf_parse_expression(parser, out));
    sheaf_symbols_unwind(&parser->values, outer);
    return sheaf_parser_built(parser, place, sheaf_build_lambda(parser->builder, *out), out);
}

static sheaf_status parse_parentheses(sheaf_parser *parser, size_t place, sheaf_node **out) {
    SHEAF_TRY(starts_function(parser) ? parse_function(parser, place, out)
                                      : sheaf_parse_expression(parser, out));
    return sheaf_scanner_expect(&parser->scanner, ')');
}

static sheaf_status parse_word(sheaf_parser *parser, size_t place, sheaf_node **out) {
    sheaf_string word = sheaf_take_word(parser);
    if (word.size && !sheaf_is_keyword(word)) {
        *out = sheaf_symbols_find(&parser->values, word);
        if (!*out && parser->options && sheaf_string_is(word, "options"))
            return sheaf_parse_option(parser, out);
        return *out ? SHEAF_OK : sheaf_parse_builtin(parser, word, out);
    }
    parser->scanner.offset = place;
    if (sheaf_string_is(word, "let"))
        return sheaf_parse_expression(parser, out);
    if (sheaf_string_is(word, "true") || sheaf_string_is(word, "false"))
        return sheaf_parse_literal(parser, out);
    return sheaf_scanner_expected(&parser->scanner, "an expression");
}

static sheaf_status parse_primary(sheaf_parser *parser, sheaf_node **out) {
    size_t place = sheaf_parser_place(parser);
    int next = sheaf_scanner_peek(&parser->scanner);
    if (sheaf_scanner_take(&parser->scanner, '('))
        return parse_parentheses(parser, place, out);
    if (sheaf_scanner_take(&parser->scanner, '<'))
        return parse_struct(parser, place, out);
    if (next == '[' && parser->options)
        return sheaf_parse_list_of_part(parser, out);
    if (next == '"' || next == '[')
        return sheaf_parse_literal(parser, out);
    if (next < '0' || next > '9')
        return parse_word(parser, place, out);
    sheaf_number number;
    SHEAF_TRY(sheaf_scanner_number(&parser->scanner, &number));
    return sheaf_parser_built(parser, place, sheaf_build_number(parser->builder, number), out);
}

static sheaf_status parse_call(sheaf_parser *parser, sheaf_node **node) {
    size_t place = sheaf_parser_place(parser), count;
    SHEAF_TRY(sheaf_parse_fields(parser, ')', &count));
    sheaf_node *argument =
        sheaf_build_argument(parser->builder, sheaf_parser_pop_fields(parser, count));
    return sheaf_parser_built(parser, place, sheaf_build_call(parser->builder, *node, argument),
                              node);
}

static sheaf_status parse_field(sheaf_parser *parser, sheaf_node **node) {
    size_t place = sheaf_parser_place(parser);
    const char *name;
    SHEAF_TRY(sheaf_parse_field_name(parser, &name));
    return sheaf_parser_built(parser, place, sheaf_build_field(parser->builder, *node, name), node);
}

static sheaf_status parse_item(sheaf_parser *parser, sheaf_node **node) {
    size_t place = sheaf_parser_place(parser);
    int64_t index;
    SHEAF_TRY(sheaf_parse_count(parser, "the index of a field", &index));
    SHEAF_TRY(sheaf_scanner_expect(&parser->scanner, ']'));
    return sheaf_parser_built(parser, place,
                              sheaf_build_item(parser->builder, *node, (size_t)index), node);
}

static sheaf_status parse_postfix(sheaf_parser *parser, sheaf_node **out) {
    SHEAF_TRY(parse_primary(parser, out));
    for (;;) {
        if (sheaf_scanner_take(&parser->scanner, '('))
            SHEAF_TRY(parse_call(parser, out));
        else if (sheaf_scanner_take(&parser->scanner, '.'))
            SHEAF_TRY(parse_field(parser, out));
        else if (sheaf_scanner_take(&parser->scanner, '['))
            SHEAF_TRY(parse_item(parser, out));
        else
            return SHEAF_OK;
    }
}

/* NULL unless an operator of this precedence comes next. The start of an arrow is none. */
static const sheaf_operator *take_operator(sheaf_parser *parser, sheaf_precedence precedence) {
    size_t place = sheaf_parser_place(parser);
    const sheaf_operator *found =
        sheaf_operator_signed(sheaf_scanner_peek(&parser->scanner), precedence);
    if (found && sheaf_take_arrow(parser))
        found = NULL;
    parser->scanner.offset = found ? place + 1 : place;
    return found;
}

static sheaf_status parse_negation(sheaf_parser *parser, sheaf_node **out) {
    size_t place = sheaf_parser_place(parser), signs = 0;
    while (take_operator(parser, SHEAF_BINDS_AS_NEGATION))
        signs++;
    SHEAF_TRY(parse_postfix(parser, out));
    for (; signs; signs--)
        SHEAF_TRY(
            sheaf_parser_built(parser, place, SHEAF_APPLY(parser->builder, "negative", *out), out));
    return SHEAF_OK;
}

static sheaf_status parse_chain(sheaf_parser *parser, sheaf_precedence precedence,
                                sheaf_node **out) {
    if (precedence == SHEAF_BINDS_AS_NEGATION)
        return parse_negation(parser, out);
    SHEAF_TRY(parse_chain(parser, precedence + 1, out));
    for (const sheaf_operator *infix; (infix = take_operator(parser, precedence));) {
        size_t place = parser->scanner.offset - 1;
        sheaf_node *right;
        SHEAF_TRY(parse_chain(parser, precedence + 1, &right));
        sheaf_node *node = SHEAF_APPLY(parser->builder, infix->function, *out, right);
        SHEAF_TRY(sheaf_parser_built(parser, place, node, out));
    }
    return SHEAF_OK;
}

static sheaf_status parse_alias(sheaf_parser *parser) {
    sheaf_string name;
    sheaf_type *type;
    SHEAF_TRY(parse_new_name(parser, '=', &name));
    SHEAF_TRY(sheaf_parse_type(parser, &type));
    return sheaf_symbols_bind(&parser->aliases, name, type);
}

static sheaf_status parse_binding(sheaf_parser *parser) {
    size_t start = sheaf_parser_place(parser);
    if (sheaf_scanner_take_word(&parser->scanner, "type") &&
        sheaf_scanner_peek(&parser->scanner) != '=')
        return parse_alias(parser);
    parser->scanner.offset = start;
    sheaf_string name;
    SHEAF_TRY(parse_new_name(parser, '=', &name));
    size_t place = sheaf_parser_place(parser);
    sheaf_node *node;
    SHEAF_TRY(parse_chain(parser, SHEAF_BINDS_AS_SUM, &node));
    if (node && node->bare && node->bare->is_whole_option)
        return sheaf_symbols_bind(&parser->values, name, node);
    node = sheaf_build_materialized(parser->builder, node);
    return bind(parser, place, name,
                sheaf_build_named(parser->builder, node, name.bytes, name.size));
}

static sheaf_status parse_bindings(sheaf_parser *parser) {
    do
        SHEAF_TRY(parse_binding(parser));
    while (sheaf_scanner_take(&parser->scanner, ','));
    if (!sheaf_scanner_take_word(&parser->scanner, "in"))
        return sheaf_scanner_expected(&parser->scanner, "',' or 'in'");
    return SHEAF_OK;
}

sheaf_status sheaf_parse_expression(sheaf_parser *parser, sheaf_node **out) {
    if (parser->depth++ > SHEAF_MAX_DEPTH)
        return sheaf_parser_too_deep(parser, "expression");
    size_t values = parser->values.bindings.count, aliases = parser->aliases.bindings.count;
    while (sheaf_scanner_take_word(&parser->scanner, "let"))
        SHEAF_TRY(parse_bindings(parser));
    SHEAF_TRY(parse_chain(parser, SHEAF_BINDS_AS_SUM, out));
    sheaf_symbols_unwind(&parser->values, values);
    sheaf_symbols_unwind(&parser->aliases, aliases);
    parser->depth--;
    return SHEAF_OK;
}
