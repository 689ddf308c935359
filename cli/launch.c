#include "cli/launch.h"

sheaf_status sheaf_launch(sheaf_status (*command)(int argc, char **argv), int argc, char **argv) {
    return command(argc, argv);
}

size_t sheaf_launch_threads(size_t asked) {
    return asked;
}

sheaf_status sheaf_launch_stack(sheaf_runtime *runtime, const sheaf_stack_config *config,
                                sheaf_executor **out) {
    return sheaf_stack_create(runtime, config, out);
}
