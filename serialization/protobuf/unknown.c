#include "serialization/protobuf/unknown.h"

#include <inttypes.h>
#include <string.h>

#include "base/object.h"
#include "serialization/unsupported.h"

#define PACKAGE "sheaf."

static const char *name_of(const ProtobufCMessageDescriptor *descriptor) {
    bool is_ours = !strncmp(descriptor->name, PACKAGE, strlen(PACKAGE));
    return descriptor->name + (is_ours ? strlen(PACKAGE) : 0);
}

sheaf_status sheaf_check_retired_field(const ProtobufCMessageDescriptor *descriptor,
                                       uint64_t number) {
    static const struct {
        const char *message;
        unsigned number;
        const char *field, *meaning;
    } retired[] = {
        {"Value", 1, "tensor", "a tensor as a TensorProto"},
        {"Value.Sequence", 1, "zipped_saved_model", "a dataset as a saved model"},
        {"Value.Sequence", 3, "serialized_graph_def", "a dataset as a graph"},
        {"Selection", 2, "name", "a selection by name"},
        {"CreateSelectionRequest", 2, "name", "a selection by name"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(retired); i++)
        if (retired[i].number == number && !strcmp(retired[i].message, name_of(descriptor)))
            return sheaf_unsupported("%s (%s.%s, field %u); write it with TensorFlow Federated "
                                     "0.88 or later",
                                     retired[i].meaning, retired[i].message, retired[i].field,
                                     retired[i].number);
    return SHEAF_OK;
}

/* TensorFlow keeps notes in the first of these, such as versions and devices. The worker's say with
 * a revision what may not be skipped. */
static bool is_open(const ProtobufCMessageDescriptor *descriptor) {
    static const char *const open[] = {"Unread",      "GraphDef", "NodeDef", "FunctionDefLibrary",
                                       "FunctionDef", "OpDef",    "Request", "Reply",
                                       "Terms",       "Failure"};
    for (size_t i = 0; i < SHEAF_COUNT(open); i++)
        if (!strcmp(open[i], name_of(descriptor)))
            return true;
    return false;
}

/* The fields of which one must be there: those of a oneof, or else those whose absence would be
 * read as no elements or as the index 0, or else any. */
static uint64_t content_fields(const ProtobufCMessageDescriptor *descriptor) {
    uint64_t variants = 0, optional = 0;
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
            variants |= sheaf_field_bit(descriptor, field);
        if (field->label == PROTOBUF_C_LABEL_REPEATED || field->type == PROTOBUF_C_TYPE_INT32 ||
            field->type == PROTOBUF_C_TYPE_BYTES)
            optional |= sheaf_field_bit(descriptor, field);
    }
    return variants ? variants : optional ? optional : UINT64_MAX;
}

sheaf_status sheaf_check_unknown_field(const ProtobufCMessageDescriptor *descriptor,
                                       uint64_t number, uint64_t seen) {
    if (is_open(descriptor) || seen & content_fields(descriptor))
        return SHEAF_OK;
    return sheaf_unsupported("field %" PRIu64 " of the message %s", number, name_of(descriptor));
}
