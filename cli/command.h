/* Commands, and the options that they take. A command is a row of the table in main.c. */
#ifndef SHEAF_CLI_COMMAND_H
#define SHEAF_CLI_COMMAND_H

#include "sheaf/base.h"

typedef struct sheaf_option {
    const char *name;  /* with its dashes */
    const char *value; /* what the help calls its value; NULL for a flag */
    const char *help;
    bool repeats, required;
    bool reads; /* its value is a file to read, and so may be standard input */
} sheaf_option;

/* A parsed command line. Its strings are those of `argv`. */
typedef struct sheaf_arguments {
    const char *operand;
    bool wants_help; /* if so, the rest may be missing */
    size_t count;    /* of the options given, in order */
    const sheaf_option **options;
    const char **values;
} sheaf_arguments;

typedef struct sheaf_command {
    const char *name;
    const char *operand; /* what the help calls the one file that it takes; or NULL */
    const char *summary;
    const char *example;                /* what follows `sheaf NAME` */
    const sheaf_option *const *options; /* ends with NULL */
    sheaf_status (*run)(const sheaf_arguments *arguments);
} sheaf_command;

/* Reads the words after the command's name. Clear `out` afterwards, even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_arguments_parse(const sheaf_command *command, size_t count,
                                                  char *const *words, sheaf_arguments *out);
void sheaf_arguments_clear(sheaf_arguments *arguments);

/* The value of an option, or a flag's name; NULL if it was not given. */
const char *sheaf_argument(const sheaf_arguments *arguments, const sheaf_option *option);

/* The value as a whole number from `least` to `most`. Leaves `out` alone if it was not given. */
SHEAF_MUST_USE sheaf_status sheaf_argument_count(const sheaf_arguments *arguments,
                                                 const sheaf_option *option, size_t least,
                                                 size_t most, size_t *out);

/* The error for a command or an option that does not exist. */
SHEAF_MUST_USE sheaf_status sheaf_unknown(const char *word, size_t length);

/* Writes to stderr, and ends the line. A message can quote the user's files, whose control
 * characters must not reach a terminal, so those are escaped. */
void sheaf_print_message(const char *prefix, const char *message);

extern const sheaf_command sheaf_init_command, sheaf_inspect_command, sheaf_train_command,
    sheaf_eval_command, sheaf_predict_command, sheaf_run_command, sheaf_check_command,
    sheaf_serve_command;

#endif
