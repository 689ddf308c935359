#include "learning/programs/program.h"

#include <string.h>

#include "computations/scope.h"

static void destroy_program(void *object) {
    sheaf_program *program = object;
    sheaf_release(program->path);
    sheaf_release(program->name);
    sheaf_release(program->text);
}

static char *stem_of(const char *path) {
    const char *slash = strrchr(path, '/'), *start = slash ? slash + 1 : path;
    const char *dot = strrchr(start, '.');
    return sheaf_text_copy(start, dot && dot > start ? (size_t)(dot - start) : strlen(start));
}

static sheaf_status load(sheaf_program *program) {
    sheaf_json file = sheaf_json_required(program->place, "program");
    if (sheaf_is_program(program->place) && json_object_get(program->place.value, "name"))
        return sheaf_json_fail(program->place, "expected either the \"name\" of a built-in part "
                                               "or a \"program\", found both");
    SHEAF_TRY(sheaf_json_object(program->place, SHEAF_WORDS("program", "options")));
    SHEAF_TRY(sheaf_json_object(sheaf_json_nullable(program->place, "options"), NULL));
    SHEAF_TRY(sheaf_json_path(file, &program->path));
    SHEAF_TRY(sheaf_json_annotate(file, sheaf_file_read(program->path, &program->text)));
    program->name = stem_of(program->path);
    return program->name ? SHEAF_OK : sheaf_no_memory();
}

sheaf_status sheaf_program_open(sheaf_json place, sheaf_program **out) {
    if (!place.value && place.optional)
        return SHEAF_OK;
    sheaf_program *program = sheaf_object_create(sizeof *program, destroy_program);
    if (!program)
        return sheaf_no_memory();
    program->place = place;
    sheaf_status status = load(program);
    if (status)
        sheaf_release(program);
    else
        *out = program;
    return status;
}

sheaf_node *sheaf_build_program(sheaf_builder *builder, const sheaf_program *program,
                                const sheaf_definition *definitions) {
    sheaf_part_source source = {{program->text->data, program->text->size},
                                program->path,
                                definitions,
                                sheaf_json_nullable(program->place, "options")};
    sheaf_node *node = NULL;
    sheaf_status status = sheaf_parse_part(builder, &source, &node);
    if (!status)
        return sheaf_build_let(builder, program->name, sheaf_build_materialized(builder, node));
    /* The builder may hold the same error already, but without its line. */
    sheaf_release(builder->status);
    builder->status = status;
    return NULL;
}

sheaf_node *sheaf_program_fail(sheaf_builder *builder, const sheaf_program *program,
                               sheaf_status status) {
    status = sheaf_annotate(status, "%s", program->path);
    return sheaf_builder_fail(builder, sheaf_json_annotate(program->place, status));
}
