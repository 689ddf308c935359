#include "serialization/tensorflow/bindings.h"

sheaf_status sheaf_import_bound_graph(const Sheaf__TensorFlow *message, const sheaf_type *type,
                                      sheaf_gaps *gaps, sheaf_computation **out) {
    (void)message, (void)type, (void)out;
    return sheaf_gaps_note(gaps, sheaf_unsupported("a TensorFlow graph"));
}
