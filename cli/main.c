/* `sheaf`: finds the command, runs it, and turns its status into a message and an exit status. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "cli/launch.h"

static const sheaf_command *const commands[] = {
    &sheaf_init_command,  &sheaf_inspect_command, &sheaf_train_command,
    &sheaf_eval_command,  &sheaf_predict_command, &sheaf_run_command,
    &sheaf_check_command, &sheaf_serve_command,   NULL,
};

static void print_overview(void) {
    puts("Sheaf runs federated computations.\n\nusage: sheaf COMMAND [OPTION]...\n");
    for (const sheaf_command *const *command = commands; *command; command++)
        printf("  %-7s %s\n          sheaf %s %s\n", (*command)->name, (*command)->summary,
               (*command)->name, (*command)->example);
    puts("\n`sheaf COMMAND --help` lists a command's options; `sheaf --version` prints the "
         "version.\nExit status: 0 done, 1 failed while running, 2 bad usage or bad input.");
}

static void print_help(const sheaf_command *command) {
    enum {
        HELP_COLUMN = 24
    };
    printf("usage: sheaf %s %s%s[OPTION]...\n\n%s\n\n", command->name,
           command->operand ? command->operand : "", command->operand ? " " : "", command->summary);
    for (const sheaf_option *const *option = command->options; *option; option++) {
        int width = printf("  %s %s", (*option)->name, (*option)->value ? (*option)->value : "");
        printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", (*option)->help);
    }
    printf("\nA file named - is standard input.\n\nexample: sheaf %s %s\n", command->name,
           command->example);
}

static sheaf_status run_command(const sheaf_command *command, size_t count, char *const *words) {
    sheaf_arguments arguments;
    sheaf_status status = sheaf_arguments_parse(command, count, words, &arguments);
    if (!status && arguments.wants_help)
        print_help(command);
    else if (!status)
        status = command->run(&arguments);
    sheaf_arguments_clear(&arguments);
    return status;
}

static sheaf_status dispatch(int argc, char **argv) {
    if (argc < 2)
        return sheaf_fail(SHEAF_INVALID, "no command given; see `sheaf --help`");
    const char *name = argv[1];
    for (const sheaf_command *const *command = commands; *command; command++)
        if (!strcmp(name, (*command)->name))
            return run_command(*command, (size_t)argc - 2, argv + 2);
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))
        print_overview();
    else if (!strcmp(name, "--version"))
        puts("sheaf " SHEAF_VERSION);
    else
        return sheaf_unknown(name, strlen(name));
    return SHEAF_OK;
}

static sheaf_status flush_results(void) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "standard output: %s", strerror(errno));
}

void sheaf_print_message(const char *prefix, const char *message) {
    fputs(prefix, stderr);
    for (const char *next = message; *next; next++) {
        unsigned char byte = (unsigned char)*next;
        if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f)
            fprintf(stderr, "\\x%02x", byte);
        else
            fputc(byte, stderr);
    }
    fputc('\n', stderr);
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
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
#endif
}

int main(int argc, char **argv) {
    keep_freed_memory();
    setvbuf(stderr, NULL, _IOLBF, 0);
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error like a full disk */
    sheaf_status status = sheaf_launch(dispatch, argc, argv);
    if (!status)
        status = flush_results();
    if (status)
        sheaf_print_message("sheaf: ", sheaf_status_message(status));
    int exit_status = exit_status_of(sheaf_status_code(status));
    sheaf_release(status);
    return exit_status;
}
