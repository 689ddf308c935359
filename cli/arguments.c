/* Reads the words that follow a command's name. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"

typedef struct parser {
    const sheaf_command *command;
    char *const *next, *const *end;
    sheaf_arguments *arguments;
} parser;

static bool spells(const char *word, size_t length, const char *name) {
    return strlen(name) == length && !strncmp(name, word, length);
}

sheaf_status sheaf_misuse(const sheaf_command *command, const char *format, ...) {
    char complaint[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    return sheaf_fail(SHEAF_INVALID, "%s %s; see `sheaf %s --help`", command->name, complaint,
                      command->name);
}

static sheaf_status refuse_option(const sheaf_command *command, const char *word, size_t length) {
    char known[512] = "";
    for (const sheaf_option *const *option = command->options; *option; option++) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", (*option)->name);
    }
    return sheaf_misuse(command, "has no option %.*s, only %s", (int)length, word, known);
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
        return attached ? sheaf_misuse(parser->command, "%s takes no value", option->name)
                        : SHEAF_OK;
    }
    if (!attached && parser->next < parser->end && strncmp(*parser->next, "--", 2) != 0)
        attached = *parser->next++;
    if (!attached || !*attached)
        return sheaf_misuse(parser->command, "%s needs a value: %s", option->name, option->value);
    *out = attached;
    return SHEAF_OK;
}

static void insert(sheaf_arguments *arguments, const sheaf_option *option, const char *value) {
    bool is_repeat = sheaf_argument(arguments, option);
    size_t place = arguments->count++;
    for (; is_repeat && arguments->options[place - 1] != option; place--) {
        arguments->options[place] = arguments->options[place - 1];
        arguments->values[place] = arguments->values[place - 1];
    }
    arguments->options[place] = option;
    arguments->values[place] = value;
}

static sheaf_status take_option(parser *parser, const char *word) {
    size_t length = strcspn(word, "=");
    const sheaf_option *option = find_option(parser->command, word, length);
    if (!option)
        return refuse_option(parser->command, word, length);
    if (!option->repeats && sheaf_argument(parser->arguments, option))
        return sheaf_misuse(parser->command, "takes %s once, but got it twice", option->name);
    const char *value = NULL;
    SHEAF_TRY(take_value(parser, option, word[length] ? word + length + 1 : NULL, &value));
    insert(parser->arguments, option, value);
    return SHEAF_OK;
}

static sheaf_status take_operand(parser *parser, const char *word) {
    const sheaf_command *command = parser->command;
    if (!command->operand)
        return sheaf_misuse(command, "takes only options, but got %s", word);
    if (parser->arguments->operand)
        return sheaf_misuse(command, "takes one %s, but got both %s and %s", command->operand->name,
                            parser->arguments->operand, word);
    parser->arguments->operand = word;
    return SHEAF_OK;
}

static sheaf_status check_complete(const sheaf_command *command, const sheaf_arguments *arguments) {
    const sheaf_option *operand = command->operand;
    if (operand && !arguments->operand && !command->operand_is_optional)
        return sheaf_misuse(command, "needs %s: %s", operand->name, operand->help);
    const char *reader =
        operand && arguments->operand && !strcmp(arguments->operand, "-") ? operand->name : NULL;
    for (const sheaf_option *const *option = command->options; *option; option++) {
        const char *value = sheaf_argument(arguments, *option);
        if (!value && (*option)->required)
            return sheaf_misuse(command, "needs %s %s", (*option)->name, (*option)->value);
        if (!value || !(*option)->reads || strcmp(value, "-") != 0)
            continue;
        if (reader)
            return sheaf_fail(SHEAF_INVALID,
                              "only one file can be standard input; name a file for %s or for %s",
                              reader, (*option)->name);
        reader = (*option)->name;
    }
    return SHEAF_OK;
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

sheaf_argument_list sheaf_argument_values(const sheaf_arguments *arguments,
                                          const sheaf_option *option) {
    sheaf_argument_list list = {0};
    for (size_t i = 0; i < arguments->count; i++)
        if (arguments->options[i] == option && list.count++ == 0)
            list.values = &arguments->values[i];
    return list;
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
    if (text[strspn(text, "0123456789")])
        return sheaf_fail(SHEAF_INVALID, "%s: expected a whole number in digits alone, found %s",
                          option->name, text);
    unsigned long long number = strtoull(text, NULL, 10);
    if (number < least || number > most)
        return sheaf_fail(SHEAF_INVALID, "%s: expected a whole number from %zu to %zu, found %s",
                          option->name, least, most, text);
    *out = (size_t)number;
    return SHEAF_OK;
}
