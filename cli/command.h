/* Commands, and the options that they take. A command is a row of the table in main.c. */
#ifndef SHEAF_CLI_COMMAND_H
#define SHEAF_CLI_COMMAND_H

#include "sheaf/base.h"

/* An option, or a command's operand. */
typedef struct sheaf_option {
    const char *name;  /* with its dashes, if it is an option */
    const char *value; /* what the help calls its value; NULL for a flag */
    const char *help;
    bool repeats, required;
    bool reads; /* its value is a file to read, and so may be standard input */
} sheaf_option;

/* A parsed command line. Its strings are those of `argv`. */
typedef struct sheaf_arguments {
    const char *operand;
    bool wants_help; /* if so, the rest may be missing */
    size_t count;    /* of the options given; the repeats of one stand together, in order */
    const sheaf_option **options;
    const char **values;
} sheaf_arguments;

typedef struct sheaf_command {
    const char *name;
    const sheaf_option *operand; /* the one file that it takes; or NULL */
    bool operand_is_optional;
    const char *summary;
    const char *example;                 /* what follows `sheaf NAME` */
    const struct sheaf_command *follows; /* whose example must run first; or NULL */
    const sheaf_option *const *options;  /* ends with NULL */
    sheaf_status (*run)(const sheaf_arguments *arguments);
} sheaf_command;

/* Reads the words after the command's name. Clear `out` afterwards, even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_arguments_parse(const sheaf_command *command, size_t count,
                                                  char *const *words, sheaf_arguments *out);
void sheaf_arguments_clear(sheaf_arguments *arguments);

/* The value of an option, or a flag's name; NULL if it was not given. */
const char *sheaf_argument(const sheaf_arguments *arguments, const sheaf_option *option);

/* Every value of an option that repeats. They are borrowed from `arguments`. */
typedef struct sheaf_argument_list {
    size_t count;
    const char *const *values;
} sheaf_argument_list;
sheaf_argument_list sheaf_argument_values(const sheaf_arguments *arguments,
                                          const sheaf_option *option);

/* The value as a whole number from `least` to `most`. Leaves `out` alone if it was not given. */
SHEAF_MUST_USE sheaf_status sheaf_argument_count(const sheaf_arguments *arguments,
                                                 const sheaf_option *option, size_t least,
                                                 size_t most, size_t *out);

/* An error in a command line: "COMMAND COMPLAINT", and where to find help. */
SHEAF_MUST_USE sheaf_status sheaf_misuse(const sheaf_command *command, const char *format, ...)
    SHEAF_PRINTF(2, 3);

extern const sheaf_option sheaf_program_operand;

extern const sheaf_command sheaf_init_command, sheaf_inspect_command, sheaf_train_command,
    sheaf_eval_command, sheaf_predict_command, sheaf_run_command, sheaf_check_command,
    sheaf_serve_command;

#endif
