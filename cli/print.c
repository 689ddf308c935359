#include "cli/print.h"

#include <errno.h>
#include <stdio.h>

#include "cli/files.h"

void sheaf_print_message(const char *prefix, const char *message) {
    flockfile(stderr);
    fputs(prefix, stderr);
    for (const char *next = message; *next; next++) {
        unsigned char byte = (unsigned char)*next;
        if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f)
            fprintf(stderr, "\\x%02x", byte);
        else
            fputc(byte, stderr);
    }
    fputc('\n', stderr);
    funlockfile(stderr);
}

bool sheaf_print_error(sheaf_status status) {
    if (!status)
        return false;
    sheaf_print_message("sheaf: ", sheaf_status_message(status));
    sheaf_release(status);
    return true;
}

sheaf_status sheaf_print_check(void) {
    return ferror(stdout) ? sheaf_system_error(SHEAF_FAILED, "standard output", errno) : SHEAF_OK;
}
