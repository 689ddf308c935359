/* `sheaf check`: a program's type, or the program in another form; and whether a stack is valid. */
#include <stdio.h>
#include <string.h>

#include "cli/session.h"
#include "sheaf/notation.h"
#include "sheaf/tff.h"

const sheaf_option sheaf_program_operand = {
    .name = "PROGRAM", .help = "a .sheaf, .json, .onnx, .hlo.pb or TFF .pb file", .reads = true};

static const sheaf_option emit_option = {
    .name = "--emit", .value = "json|text", .help = "print the program in this form, not its type"};

static sheaf_status describe(const sheaf_computation *program, const char *form, char **out) {
    if (!form)
        return sheaf_type_to_text(sheaf_computation_type(program), out);
    return (strcmp(form, "json") ? sheaf_computation_to_text : sheaf_computation_to_json)(program,
                                                                                          out);
}

static sheaf_status check_program(const sheaf_library *ops, const char *path, const char *form) {
    sheaf_computation *program;
    SHEAF_TRY(sheaf_computation_load_tff_with(ops, path, &program));
    char *text = NULL;
    sheaf_status status = describe(program, form, &text);
    if (!status)
        puts(text);
    sheaf_release(text);
    sheaf_release(program);
    return status;
}

static sheaf_status check(const sheaf_arguments *arguments) {
    const char *form = sheaf_argument(arguments, &emit_option);
    if (form && strcmp(form, "json") != 0 && strcmp(form, "text") != 0)
        return sheaf_fail(SHEAF_INVALID, "--emit: expected json or text, found %s", form);
    bool has_stack = sheaf_argument(arguments, &sheaf_stack_option);
    if (!arguments->operand && (form || !has_stack))
        return sheaf_misuse(&sheaf_check_command, "needs PROGRAM: %s%s", sheaf_program_operand.help,
                            form ? "" : "; or --stack STACK.json");
    sheaf_library *ops = NULL;
    sheaf_status status = has_stack ? sheaf_session_check(arguments, &ops) : SHEAF_OK;
    if (!status && arguments->operand)
        status = check_program(ops, arguments->operand, form);
    else if (!status)
        puts("the stack is valid");
    sheaf_release(ops);
    return status;
}

const sheaf_command sheaf_check_command = {
    .name = "check",
    .operand = &sheaf_program_operand,
    .operand_is_optional = true,
    .summary = "Check a program and print its type, or check a stack file.",
    .example = "examples/programs/mean_and_variance.sheaf",
    .options = (const sheaf_option *const[]){&emit_option, &sheaf_stack_option, NULL},
    .run = check,
};
