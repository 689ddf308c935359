#include "transports/service/charged_buffer.h"

static void destroy_charged_buffer(void *object) {
    sheaf_charged_buffer *charged = object;
    sheaf_account_credit(charged->account, 0, charged->bytes.size);
    sheaf_release(charged->account);
    sheaf_release(charged->owner);
}

sheaf_status sheaf_charged_buffer_declare(sheaf_account *account, size_t size, const void *owner,
                                          sheaf_charged_buffer **out) {
    SHEAF_TRY(sheaf_account_charge(account, 0, size));
    sheaf_charged_buffer *charged = sheaf_object_create(sizeof *charged, destroy_charged_buffer);
    if (!charged) {
        sheaf_account_credit(account, 0, size);
        return sheaf_no_memory();
    }
    *charged = (sheaf_charged_buffer){{.size = size}, sheaf_retain(account), sheaf_retain(owner)};
    *out = charged;
    return SHEAF_OK;
}

/* Takes all three. */
static sheaf_status fill(sheaf_charged_buffer *charged, sheaf_status status, sheaf_bytes *bytes,
                         sheaf_charged_buffer **out) {
    if (!bytes) {
        sheaf_release(charged);
        return status ? status : sheaf_no_memory();
    }
    charged->bytes.data = bytes->data;
    charged->owner = bytes;
    *out = charged;
    return status;
}

sheaf_status sheaf_charged_buffer_create(sheaf_account *account, size_t size,
                                         sheaf_charged_buffer **out) {
    sheaf_charged_buffer *charged;
    SHEAF_TRY(sheaf_charged_buffer_declare(account, size, NULL, &charged));
    return fill(charged, SHEAF_OK, sheaf_bytes_create(size), out);
}

sheaf_status sheaf_charged_buffer_pack(sheaf_account *account, const ProtobufCMessage *message,
                                       sheaf_charged_buffer **out) {
    sheaf_charged_buffer *charged;
    SHEAF_TRY(sheaf_charged_buffer_declare(account, protobuf_c_message_get_packed_size(message),
                                           NULL, &charged));
    sheaf_bytes *bytes = NULL;
    sheaf_status status = sheaf_message_write(message, 0, &bytes);
    return fill(charged, status, bytes, out);
}

sheaf_status sheaf_charged_buffer_unpack(sheaf_account *account,
                                         const ProtobufCMessageDescriptor *descriptor,
                                         const sheaf_bytes *bytes, void *out) {
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_status status = sheaf_message_read(descriptor, bytes->data, bytes->size, out);
    sheaf_account_enter(before);
    return status;
}
