/* `sheaf`: finds the command, runs it, and turns its status into a message and an exit status. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "cli/launch.h"
#include "cli/print.h"

enum {
    HELP_COLUMN = 26
};

static void print_example(const sheaf_command *command) {
    printf("    sheaf %s %s\n", command->name, command->example);
}

/* `commands` ends with NULL. */
static void help_overview(const sheaf_command *const *commands) {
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
        printf(command->operand_is_optional ? " [%s]" : " %s", command->operand->name);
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

static void help_command(const sheaf_command *command) {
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

static const sheaf_command *const commands[] = {
    &sheaf_init_command,  &sheaf_inspect_command, &sheaf_train_command,
    &sheaf_eval_command,  &sheaf_predict_command, &sheaf_run_command,
    &sheaf_check_command, &sheaf_serve_command,   NULL,
};

static const sheaf_command *find_command(const char *name) {
    const sheaf_command *const *command = commands;
    while (*command && strcmp(name, (*command)->name) != 0)
        command++;
    return *command;
}

static sheaf_status refuse_command(const char *word) {
    char known[128] = "";
    for (const sheaf_command *const *command = commands; *command; command++) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", (*command)->name);
    }
    return sheaf_fail(SHEAF_INVALID, "%s%s; start with one of %s, or see `sheaf --help`",
                      word ? word : "no command given", word ? " is not a command" : "", known);
}

static sheaf_status run_command(const sheaf_command *command, size_t count, char *const *words) {
    sheaf_arguments arguments;
    sheaf_status status = sheaf_arguments_parse(command, count, words, &arguments);
    if (!status && arguments.wants_help)
        help_command(command);
    else if (!status)
        status = command->run(&arguments);
    sheaf_arguments_clear(&arguments);
    return status;
}

static sheaf_status dispatch(int argc, char **argv) {
    if (argc < 2)
        return refuse_command(NULL);
    const char *word = argv[1];
    const sheaf_command *command = find_command(word);
    if (command)
        return run_command(command, (size_t)argc - 2, argv + 2);
    if (!strcmp(word, "--version")) {
        printf("sheaf %s\n", sheaf_version());
        return SHEAF_OK;
    }
    if (strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0 && strcmp(word, "help") != 0)
        return refuse_command(word);
    const sheaf_command *topic = argc > 2 ? find_command(argv[2]) : NULL;
    if (topic)
        help_command(topic);
    else
        help_overview(commands);
    return SHEAF_OK;
}

static int exit_status_of(sheaf_code code) {
    if (code == SHEAF_CANCELLED)
        return 128 + SIGINT;
    return code == SHEAF_INVALID ? 2 : code != SHEAF_SUCCESS;
}

/* Each client makes and frees a copy of the model. Left to itself, glibc hands that memory back to
 * the system every time, and the page faults cost a small model 5% of its round. */
static void keep_freed_memory(void) {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
}

int main(int argc, char **argv) {
    keep_freed_memory();
    setvbuf(stderr, NULL, _IOLBF, 0);
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error like a full disk */
    sheaf_status status = sheaf_launch(dispatch, argc, argv);
    fflush(stdout);
    if (!status)
        status = sheaf_print_check();
    int exit_status = exit_status_of(sheaf_status_code(status));
    sheaf_print_error(status);
    return exit_status;
}
