#include "cli/command.h"

#include <stdlib.h>
#include <string.h>

typedef struct parser {
    const sheaf_command *command;
    char *const *next, *const *end;
    sheaf_arguments *arguments;
} parser;

static bool spells(const char *word, size_t length, const char *name) {
    return strlen(name) == length && !strncmp(name, word, length);
}

sheaf_status sheaf_unknown(const char *word, size_t length) {
    return sheaf_fail(SHEAF_INVALID, "unknown %s %.*s; see --help",
                      *word == '-' ? "option" : "command", (int)length, word);
}

static const sheaf_option *find_option(const sheaf_command *command, const char *name,
                                       size_t length) {
    for (const sheaf_option *const *option = command->options; *option; option++)
        if (spells(name, length, (*option)->name))
            return *option;
    return NULL;
}

/* `attached` is what follows the `=` in `--name=value`, or NULL. */
static sheaf_status take_value(parser *parser, const sheaf_option *option, const char *attached,
                               const char **out) {
    if (!option->value) {
        *out = option->name;
        return attached ? sheaf_fail(SHEAF_INVALID, "%s takes no value", option->name) : SHEAF_OK;
    }
    if (!attached && parser->next < parser->end && strncmp(*parser->next, "--", 2) != 0)
        attached = *parser->next++;
    if (!attached || !*attached)
        return sheaf_fail(SHEAF_INVALID, "%s needs a value: %s", option->name, option->value);
    *out = attached;
    return SHEAF_OK;
}

static sheaf_status take_option(parser *parser, const char *word) {
    sheaf_arguments *arguments = parser->arguments;
    size_t length = strcspn(word, "=");
    const sheaf_option *option = find_option(parser->command, word, length);
    if (!option)
        return sheaf_unknown(word, length);
    if (!option->repeats && sheaf_argument(arguments, option))
        return sheaf_fail(SHEAF_INVALID, "%s is given twice", option->name);
    const char *attached = word[length] ? word + length + 1 : NULL;
    SHEAF_TRY(take_value(parser, option, attached, &arguments->values[arguments->count]));
    arguments->options[arguments->count++] = option;
    return SHEAF_OK;
}

static sheaf_status take_operand(parser *parser, const char *word) {
    if (!parser->command->operand)
        return sheaf_fail(SHEAF_INVALID, "%s takes only options, but got %s", parser->command->name,
                          word);
    if (parser->arguments->operand)
        return sheaf_fail(SHEAF_INVALID, "%s takes one %s, but got both %s and %s",
                          parser->command->name, parser->command->operand,
                          parser->arguments->operand, word);
    parser->arguments->operand = word;
    return SHEAF_OK;
}

static sheaf_status check_complete(const sheaf_command *command, const sheaf_arguments *arguments) {
    if (command->operand && !arguments->operand)
        return sheaf_fail(SHEAF_INVALID, "%s needs a %s; see `sheaf %s --help`", command->name,
                          command->operand, command->name);
    int readers = arguments->operand && !strcmp(arguments->operand, "-");
    for (const sheaf_option *const *option = command->options; *option; option++) {
        const char *value = sheaf_argument(arguments, *option);
        if (!value && (*option)->required)
            return sheaf_fail(SHEAF_INVALID, "%s needs %s %s", command->name, (*option)->name,
                              (*option)->value);
        readers += value && (*option)->reads && !strcmp(value, "-");
    }
    return readers > 1 ? sheaf_fail(SHEAF_INVALID, "only one file can be standard input")
                       : SHEAF_OK;
}

sheaf_status sheaf_arguments_parse(const sheaf_command *command, size_t count, char *const *words,
                                   sheaf_arguments *out) {
    *out = (sheaf_arguments){.options = calloc(count + 1, sizeof *out->options),
                             .values = calloc(count + 1, sizeof *out->values)};
    if (!out->options || !out->values)
        return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
    parser parser = {command, words, words + count, out};
    bool options_ended = false;
    while (parser.next < parser.end && !out->wants_help) {
        const char *word = *parser.next++;
        if (options_ended || word[0] != '-' || !word[1])
            SHEAF_TRY(take_operand(&parser, word));
        else if (!strcmp(word, "--"))
            options_ended = true;
        else if (!strcmp(word, "--help") || !strcmp(word, "-h"))
            out->wants_help = true;
        else
            SHEAF_TRY(take_option(&parser, word));
    }
    return out->wants_help ? SHEAF_OK : check_complete(command, out);
}

void sheaf_arguments_clear(sheaf_arguments *arguments) {
    free(arguments->options);
    free(arguments->values);
    *arguments = (sheaf_arguments){0};
}

const char *sheaf_argument(const sheaf_arguments *arguments, const sheaf_option *option) {
    for (size_t i = 0; i < arguments->count; i++)
        if (arguments->options[i] == option)
            return arguments->values[i];
    return NULL;
}

sheaf_status sheaf_argument_count(const sheaf_arguments *arguments, const sheaf_option *option,
                                  size_t least, size_t most, size_t *out) {
    const char *text = sheaf_argument(arguments, option);
    if (!text)
        return SHEAF_OK;
    unsigned long long number = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || number < least || number > most)
        return sheaf_fail(SHEAF_INVALID, "%s: expected a whole number from %zu to %zu, found %s",
                          option->name, least, most, text);
    *out = (size_t)number;
    return SHEAF_OK;
}
