/* The printer writes a draft for sheaf_break_lines.
 *
 * The builder merges what is built twice, and copies constants into the functions that use them.
 * So the printer may repeat a selection or a number, and may bind a function that captures nothing
 * at the top of the program, and the text still parses back to the same instructions. */
#ifndef SHEAF_SERIALIZATION_NOTATION_PRINTER_H
#define SHEAF_SERIALIZATION_NOTATION_PRINTER_H

#include "serialization/json/body_table.h"
#include "serialization/json/type_table.h"
#include "serialization/notation/line_breaks.h"
#include "serialization/notation/symbols.h"
#include "serialization/notation/words.h"

typedef struct sheaf_printer {
    sheaf_text draft;
    sheaf_arena arena;
    sheaf_symbols names, alias_names;
    sheaf_symbols host_ops; /* every op of the libraries that the program uses */
    sheaf_type_table types;
    const char **aliases; /* for each of `types`, or NULL */
    sheaf_body_table bodies;
    const char **globals; /* for each of `bodies`: its name at the top of the program, or NULL */
    size_t tallest;       /* the most levels in an expression without a `let` */
    size_t printed;       /* instructions so far */
} sheaf_printer;

/* How an instruction is written. */
typedef struct sheaf_printed {
    const char *name; /* what stands for it; NULL if it is written out where it is used */
    const char *hint; /* a suggested name */
    bool bound;       /* by a `let` of its own function */
    bool captured;
    size_t uses, height;
} sheaf_printed;

/* A function, or the program, that is being written. */
typedef struct sheaf_block {
    const sheaf_computation *body;
    sheaf_printed *slots;
} sheaf_block;

/* Makes every keyword, built-in and host's op unavailable as a name. Needs `bodies`. */
SHEAF_MUST_USE sheaf_status sheaf_printer_reserve_names(sheaf_printer *printer,
                                                        const sheaf_computation *program);

/* Binds a name in `scope` that resembles `hint` and shadows nothing. A global one may never be
 * shadowed either. */
SHEAF_MUST_USE sheaf_status sheaf_printer_new_name(sheaf_printer *printer, sheaf_symbols *scope,
                                                   const char *hint, bool global, const char **out);

/* Whether a parameter can have exactly this name; and giving it that name. */
bool sheaf_printer_may_shadow(const sheaf_printer *printer, const char *name);
SHEAF_MUST_USE sheaf_status sheaf_printer_shadow(sheaf_printer *printer, const char *name);

/* Whether a function only ever selects from its parameter, a struct of several named fields that
 * has no name of its own. */
bool sheaf_body_spreads_parameter(const sheaf_computation *body);

/* What its author called it, or NULL. */
const char *sheaf_parameter_name(const sheaf_computation *body);

/* The name of the field that a selection takes, or NULL. */
const char *sheaf_selected_name(sheaf_block block, const sheaf_instruction *selection);

/* Names the long types that the program and its `bodies` would repeat. */
SHEAF_MUST_USE sheaf_status sheaf_choose_aliases(sheaf_printer *printer,
                                                 const sheaf_computation *program);

/* A type, by its alias if it has one; and what an alias stands for. */
SHEAF_MUST_USE sheaf_status sheaf_print_type(sheaf_printer *printer, const sheaf_type *type);
SHEAF_MUST_USE sheaf_status sheaf_print_definition(sheaf_printer *printer, const sheaf_type *type);

/* A field's name, as a string unless it is a word. */
SHEAF_MUST_USE sheaf_status sheaf_print_field_name(sheaf_printer *printer, const char *name);

/* What precedes field `index` of a list: a comma after the first, and `NAME=` if it has a name. */
SHEAF_MUST_USE sheaf_status sheaf_print_label(sheaf_printer *printer, const sheaf_names *names,
                                              size_t index);

/* Instruction `index` in full, whether or not it has a name. */
SHEAF_MUST_USE sheaf_status sheaf_print_instruction(sheaf_printer *printer, sheaf_block block,
                                                    size_t index);

/* `captured` holds a name for each capture of `body`. */
SHEAF_MUST_USE sheaf_status sheaf_print_function(sheaf_printer *printer,
                                                 const sheaf_computation *body,
                                                 const char *const *captured);

#endif
