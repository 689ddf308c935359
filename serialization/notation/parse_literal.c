/* Parses the literals in a program, which are written as JSON. */
#include "serialization/json/value_json.h"
#include "serialization/notation/parser.h"
#include "serialization/notation/words.h"

static bool starts_number(int byte) {
    return byte == '-' || (byte >= '0' && byte <= '9');
}

sheaf_status sheaf_parse_count(sheaf_parser *parser, const char *wanted, int64_t *out) {
    size_t place = sheaf_parser_place(parser);
    sheaf_number number = {0};
    if (starts_number(sheaf_scanner_peek(&parser->scanner)))
        SHEAF_TRY(sheaf_scanner_number(&parser->scanner, &number));
    if (number.written_whole && !number.negative)
        return sheaf_parser_fail_at(parser, place, sheaf_number_store(number, SHEAF_INT64, out));
    parser->scanner.offset = place;
    return sheaf_scanner_expected(&parser->scanner, wanted);
}

/* What a look ahead through a literal has found. */
typedef struct lookahead {
    size_t depth, rank;
    bool integers, reals, strings, booleans;
} lookahead;

static sheaf_status scan_token(sheaf_parser *parser, lookahead *lookahead) {
    sheaf_scanner *scanner = &parser->scanner;
    int next = sheaf_scanner_peek(scanner);
    if (next == '[' && lookahead->depth == SHEAF_MAX_RANK)
        return sheaf_parser_too_many_axes(parser);
    if (next == '[' || next == ']' || next == ',') {
        lookahead->depth = lookahead->depth + (next == '[') - (next == ']');
        lookahead->rank = lookahead->depth > lookahead->rank ? lookahead->depth : lookahead->rank;
        scanner->offset++;
        return SHEAF_OK;
    }
    if (next == '"') {
        lookahead->strings = true;
        return sheaf_parser_skip_string(parser);
    }
    if (sheaf_scanner_take_word(scanner, "true") || sheaf_scanner_take_word(scanner, "false")) {
        lookahead->booleans = true;
        return SHEAF_OK;
    }
    if (!starts_number(next))
        return sheaf_scanner_expected(scanner, "a number, a string, a boolean or ']'");
    sheaf_number number;
    SHEAF_TRY(sheaf_scanner_number(scanner, &number));
    *(number.written_whole ? &lookahead->integers : &lookahead->reals) = true;
    return SHEAF_OK;
}

/* Strings among numbers can only be "NaN" and the infinities. */
static sheaf_dtype dtype_of(lookahead lookahead) {
    if (lookahead.reals || (lookahead.integers && lookahead.strings))
        return SHEAF_FLOAT32;
    if (lookahead.strings)
        return SHEAF_STR;
    return lookahead.booleans && !lookahead.integers ? SHEAF_BOOL : SHEAF_INT32;
}

static sheaf_status parse_value(sheaf_parser *parser, const sheaf_type *type, sheaf_node **out) {
    size_t place = sheaf_parser_place(parser);
    sheaf_value *value;
    SHEAF_TRY(sheaf_value_read_json(&parser->scanner, type, false, &value));
    sheaf_node *node = sheaf_build_literal(parser->builder, value);
    sheaf_release(value);
    return sheaf_parser_built(parser, place, node, out);
}

sheaf_status sheaf_parse_literal(sheaf_parser *parser, sheaf_node **out) {
    size_t place = sheaf_parser_place(parser);
    lookahead lookahead = {0};
    do
        SHEAF_TRY(scan_token(parser, &lookahead));
    while (lookahead.depth);
    parser->scanner.offset = place;

    int64_t sizes[SHEAF_MAX_RANK];
    for (size_t i = 0; i < lookahead.rank; i++)
        sizes[i] = SHEAF_ANY_SIZE;
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_type_tensor(dtype_of(lookahead), lookahead.rank, sizes, &type));
    return parse_value(parser, type, out);
}

sheaf_status sheaf_parse_constant(sheaf_parser *parser, const sheaf_type *type, sheaf_node **out) {
    size_t place = sheaf_parser_place(parser);
    SHEAF_TRY(parse_value(parser, type, out));
    return sheaf_parser_built(parser, place, sheaf_build_widened(parser->builder, *out, type), out);
}
