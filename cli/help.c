#include "cli/help.h"

#include <stdio.h>

enum {
    HELP_COLUMN = 26
};

static void print_example(const sheaf_command *command) {
    printf("    sheaf %s %s\n", command->name, command->example);
}

void sheaf_help_overview(const sheaf_command *const *commands) {
    puts("Sheaf runs federated computations.\n\nusage: sheaf COMMAND [FILE] [OPTION]...\n");
    for (; *commands; commands++)
        printf("  %-8s %s\n", (*commands)->name, (*commands)->summary);
    puts("\n`sheaf COMMAND --help` has a command's options; `sheaf --version` prints the version.\n"
         "Exit status: 0 done, 1 failed while running, 2 bad usage or bad input, 130 interrupted.\n"
         "\nexample, in Sheaf's source folder:");
    print_example(&sheaf_train_command);
}

static void print_usage(const sheaf_command *command) {
    printf("usage: sheaf %s", command->name);
    if (command->operand)
        printf(" %s", command->operand->name);
    for (const sheaf_option *const *option = command->options; *option; option++)
        if ((*option)->required)
            printf(" %s %s", (*option)->name, (*option)->value);
    puts(" [OPTION]...");
}

static void print_option(const sheaf_option *option) {
    int width = printf("  %s %s", option->name, option->value ? option->value : "");
    printf("%*s%s%s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", option->help,
           option->reads ? " (- for stdin)" : "", option->repeats ? " (may be repeated)" : "");
}

void sheaf_help_command(const sheaf_command *command) {
    print_usage(command);
    printf("\n%s\n\n", command->summary);
    if (command->operand)
        print_option(command->operand);
    for (const sheaf_option *const *option = command->options; *option; option++)
        print_option(*option);
    puts(command->operand ? "\nexample, in Sheaf's source folder:" : "\nexample:");
    if (command->follows)
        print_example(command->follows);
    print_example(command);
}
