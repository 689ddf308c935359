#include "transports/service/charged_buffer.h"

static void destroy_parcel(void *object) {
    sheaf_parcel *parcel = object;
    sheaf_account_credit(parcel->account, 0, parcel->bytes.size);
    sheaf_release(parcel->account);
    sheaf_release(parcel->owner);
}

sheaf_status sheaf_parcel_declare(sheaf_account *account, size_t size, const void *owner,
                                  sheaf_parcel **out) {
    SHEAF_TRY(sheaf_account_charge(account, 0, size));
    sheaf_parcel *parcel = sheaf_object_create(sizeof *parcel, destroy_parcel);
    if (!parcel) {
        sheaf_account_credit(account, 0, size);
        return sheaf_no_memory();
    }
    *parcel = (sheaf_parcel){{.size = size}, sheaf_retain(account), sheaf_retain(owner)};
    *out = parcel;
    return SHEAF_OK;
}

/* Takes all three. */
static sheaf_status fill(sheaf_parcel *parcel, sheaf_status status, sheaf_bytes *bytes,
                         sheaf_parcel **out) {
    if (!bytes) {
        sheaf_release(parcel);
        return status ? status : sheaf_no_memory();
    }
    parcel->bytes.data = bytes->data;
    parcel->owner = bytes;
    *out = parcel;
    return status;
}

sheaf_status sheaf_parcel_create(sheaf_account *account, size_t size, sheaf_parcel **out) {
    sheaf_parcel *parcel;
    SHEAF_TRY(sheaf_parcel_declare(account, size, NULL, &parcel));
    return fill(parcel, SHEAF_OK, sheaf_bytes_create(size), out);
}

sheaf_status sheaf_parcel_pack(sheaf_account *account, const ProtobufCMessage *message,
                               sheaf_parcel **out) {
    sheaf_parcel *parcel;
    SHEAF_TRY(
        sheaf_parcel_declare(account, protobuf_c_message_get_packed_size(message), NULL, &parcel));
    sheaf_bytes *bytes = NULL;
    sheaf_status status = sheaf_message_write(message, 0, &bytes);
    return fill(parcel, status, bytes, out);
}

sheaf_status sheaf_parcel_unpack(sheaf_account *account,
                                 const ProtobufCMessageDescriptor *descriptor,
                                 const sheaf_bytes *bytes, void *out) {
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_status status = sheaf_message_read(descriptor, bytes->data, bytes->size, out);
    sheaf_account_enter(before);
    return status;
}
