/* The parser, which descends over a scanner and drives a builder: all type checking is the
 * builder's. As with the scanner, an error holds only its cause, and leaves the scanner at the
 * fault. The types, names and nodes that these functions give are borrowed from the parser. */
#ifndef SHEAF_SERIALIZATION_NOTATION_PARSER_H
#define SHEAF_SERIALIZATION_NOTATION_PARSER_H

#include "computations/library.h"
#include "serialization/json/scanner.h"
#include "serialization/notation/symbols.h"

typedef struct sheaf_parser {
    sheaf_scanner scanner;
    const sheaf_library *library; /* or NULL */
    sheaf_builder *builder;
    sheaf_symbols values, aliases;      /* of nodes, and of types */
    size_t depth;                       /* of the expression */
    bool inlines;                       /* as it reads, to find where inlining fails */
    struct sheaf_part_options *options; /* NULL unless the program is a part: see part.h */
    sheaf_arena arena;

    /* Stacks that hold the fields of the structs and argument lists that are still open. */
    SHEAF_VECTOR(const char *) labels;
    SHEAF_VECTOR(sheaf_type *) types;
    SHEAF_VECTOR(sheaf_node *) nodes;
} sheaf_parser;

/* sheaf_computation_from_text_with for any bytes. `file` is for errors, and may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_parse_program(const sheaf_library *library, const char *text,
                                                size_t size, const char *file,
                                                sheaf_computation **out);

/* Takes `error`, which came from inlining the program in `text`, and returns it with its file, and
 * with its line if one call, `grad` or `iterate` gives the same error by itself. */
SHEAF_MUST_USE sheaf_status sheaf_locate_inlining_error(const sheaf_library *library,
                                                        const char *text, size_t size,
                                                        const char *file, sheaf_status error);

/* The caller closes the parser even if opening fails. Closing takes the parse's `status`, and
 * returns it with its place. */
SHEAF_MUST_USE sheaf_status sheaf_parser_open(sheaf_parser *parser, const char *text, size_t size);
SHEAF_MUST_USE sheaf_status sheaf_parser_close(sheaf_parser *parser, const char *file,
                                               sheaf_status status);

/* Where the next token starts. */
size_t sheaf_parser_place(sheaf_parser *parser);

/* Returns `status`, and if it is an error moves the scanner back to `place`. */
SHEAF_MUST_USE sheaf_status sheaf_parser_fail_at(sheaf_parser *parser, size_t place,
                                                 sheaf_status status);

/* Gives `node`, unless the builder has failed: then the error is at `place`. */
SHEAF_MUST_USE sheaf_status sheaf_parser_built(sheaf_parser *parser, size_t place, sheaf_node *node,
                                               sheaf_node **out);

/* The names of values, or those of types. */
typedef struct sheaf_namespace {
    const char *noun;
    void (*suggest)(const sheaf_parser *parser, sheaf_suggestion *suggestion);
    const char *advice; /* for a whole program in which no name is near; or NULL */
} sheaf_namespace;

/* "unknown NOUN NAME" at `name`, with `advice`, or if that is NULL with a name that is near. */
SHEAF_MUST_USE sheaf_status sheaf_parser_unknown(sheaf_parser *parser, const sheaf_namespace *space,
                                                 sheaf_string name, const char *advice);

/* The errors for passing SHEAF_MAX_DEPTH and SHEAF_MAX_RANK at the next token. */
SHEAF_MUST_USE sheaf_status sheaf_parser_too_deep(sheaf_parser *parser, const char *what);
SHEAF_MUST_USE sheaf_status sheaf_parser_too_many_axes(sheaf_parser *parser);

/* These move past what they name, if it comes next. A missing word has size 0. */
sheaf_string sheaf_take_word(sheaf_parser *parser);
bool sheaf_take_arrow(sheaf_parser *parser);

SHEAF_MUST_USE sheaf_status sheaf_parser_skip_string(sheaf_parser *parser);

/* A terminated copy, for a field. */
SHEAF_MUST_USE sheaf_status sheaf_parser_keep_name(sheaf_parser *parser, sheaf_string name,
                                                   const char **out);

/* A whole number that is not negative, or else an error that says what was `wanted`. */
SHEAF_MUST_USE sheaf_status sheaf_parse_count(sheaf_parser *parser, const char *wanted,
                                              int64_t *out);

/* A string that is neither empty nor holds a NUL. An error calls it `what`. */
SHEAF_MUST_USE sheaf_status sheaf_parse_quoted(sheaf_parser *parser, const char *what,
                                               const char **out);

/* A field's name: a word or a string. */
SHEAF_MUST_USE sheaf_status sheaf_parse_field_name(sheaf_parser *parser, const char **out);

/* Takes `NAME =` and pushes the name onto `labels`; or if something else comes, pushes NULL. */
SHEAF_MUST_USE sheaf_status sheaf_parse_label(sheaf_parser *parser);

SHEAF_MUST_USE sheaf_status sheaf_parse_type(sheaf_parser *parser, sheaf_type **out);

/* Pops `count` labels and types, and makes a struct of them, which stands at `place`. */
SHEAF_MUST_USE sheaf_status sheaf_parser_pop_struct(sheaf_parser *parser, size_t place,
                                                    size_t count, sheaf_type **out);

/* A string, a boolean or a tensor in brackets. */
SHEAF_MUST_USE sheaf_status sheaf_parse_literal(sheaf_parser *parser, sheaf_node **out);

/* The JSON of a value of `type`, as a node of exactly that type. */
SHEAF_MUST_USE sheaf_status sheaf_parse_constant(sheaf_parser *parser, const sheaf_type *type,
                                                 sheaf_node **out);

/* An expression one level further in. */
SHEAF_MUST_USE sheaf_status sheaf_parse_expression(sheaf_parser *parser, sheaf_node **out);

/* An expression that is all the rest of the text. */
SHEAF_MUST_USE sheaf_status sheaf_parse_to_end(sheaf_parser *parser, sheaf_node **out);

/* What follows the word `options` in a part: in an expression, and among the sizes of a type. */
SHEAF_MUST_USE sheaf_status sheaf_parse_option(sheaf_parser *parser, sheaf_node **out);
SHEAF_MUST_USE sheaf_status sheaf_parse_size_option(sheaf_parser *parser, int64_t *out);

/* A literal in brackets, among whose elements there may be options. */
SHEAF_MUST_USE sheaf_status sheaf_parse_list_of_part(sheaf_parser *parser, sheaf_node **out);

/* Fields up to `closing`, whose opening bracket has been taken. Pushes their labels and nodes. */
SHEAF_MUST_USE sheaf_status sheaf_parse_fields(sheaf_parser *parser, char closing, size_t *count);

/* Fields that have been popped. They last until the next push. */
typedef struct sheaf_field_nodes {
    size_t count;
    const char *const *labels;
    sheaf_node *const *nodes;
} sheaf_field_nodes;

sheaf_field_nodes sheaf_parser_pop_fields(sheaf_parser *parser, size_t count);

/* What a call with these fields passes: nothing, the one that has no label, or their struct. */
sheaf_node *sheaf_build_argument(sheaf_builder *builder, sheaf_field_nodes fields);

/* The application of a built-in whose name has been taken, or the error for an unknown name. */
SHEAF_MUST_USE sheaf_status sheaf_parse_builtin(sheaf_parser *parser, sheaf_string word,
                                                sheaf_node **out);

/* sheaf_scanner_locate, followed by two indented lines: the line that the scanner is in, and a
 * caret under its place. SHEAF_OK and running out of memory pass through. */
SHEAF_MUST_USE sheaf_status sheaf_annotate_with_caret(const sheaf_scanner *scanner,
                                                      const char *file, sheaf_status status);

/* Hints for syntax that other languages have. Each gives advice for an error that has been found
 * already, or NULL. The first is for a syntax error at the scanner; the others for an unknown name
 * of a value, just before the scanner, and of a type. */
const char *sheaf_advice_on_sign(sheaf_scanner scanner);
const char *sheaf_advice_on_name(sheaf_scanner scanner, sheaf_string name);
const char *sheaf_advice_on_type(sheaf_string name);

#endif
