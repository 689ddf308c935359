/* Converts status codes, messages and timeouts to and from gRPC's headers. */
#include "transports/grpc/headers.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DIGITS = 18,
    MAX_TIMEOUT_DIGITS = 8
};

/* Either way, the first row that matches counts. */
static const struct {
    sheaf_code own;
    sheaf_grpc_code grpc;
} codes[] = {
    {SHEAF_INVALID, SHEAF_GRPC_INVALID_ARGUMENT},
    {SHEAF_CANCELLED, SHEAF_GRPC_CANCELLED},
    {SHEAF_DEADLINE_EXCEEDED, SHEAF_GRPC_DEADLINE_EXCEEDED},
    {SHEAF_OVER_BUDGET, SHEAF_GRPC_RESOURCE_EXHAUSTED},
    {SHEAF_NO_MEMORY, SHEAF_GRPC_RESOURCE_EXHAUSTED},
    {SHEAF_BUSY, SHEAF_GRPC_RESOURCE_EXHAUSTED},
    {SHEAF_UNAVAILABLE, SHEAF_GRPC_ABORTED},
    {SHEAF_UNAVAILABLE, SHEAF_GRPC_UNAVAILABLE},
};

sheaf_grpc_code sheaf_grpc_code_of(sheaf_code code) {
    for (size_t i = 0; i < SHEAF_COUNT(codes); i++)
        if (codes[i].own == code)
            return codes[i].grpc;
    return SHEAF_GRPC_INTERNAL;
}

sheaf_code sheaf_code_of_grpc(uint64_t code) {
    for (size_t i = 0; i < SHEAF_COUNT(codes); i++)
        if (codes[i].grpc == code)
            return codes[i].own;
    return SHEAF_FAILED;
}

nghttp2_nv sheaf_header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NONE};
}

bool sheaf_header_is(const uint8_t *text, size_t size, const char *expected) {
    return size == strlen(expected) && !memcmp(text, expected, size);
}

sheaf_header_value sheaf_header_number(uint64_t number) {
    sheaf_header_value value;
    snprintf(value.text, sizeof value.text, "%" PRIu64, number);
    return value;
}

sheaf_header_value sheaf_header_escape(const char *message) {
    sheaf_header_value value;
    size_t size = 0;
    for (; *message && size + sizeof "%00" <= sizeof value.text; message++) {
        unsigned char byte = (unsigned char)*message;
        if (byte < ' ' || byte > '~' || byte == '%' || (byte == ' ' && !size))
            size += (size_t)snprintf(value.text + size, sizeof "%00", "%%%02X", byte);
        else
            value.text[size++] = (char)byte;
    }
    while (size && value.text[size - 1] == ' ') /* HTTP/2 forbids that */
        size--;
    value.text[size] = '\0';
    return value;
}

sheaf_header_value sheaf_header_unescape(const uint8_t *text, size_t size) {
    sheaf_header_value value;
    size_t count = 0;
    for (size_t i = 0; i < size && count + 1 < sizeof value.text; i++) {
        long byte = text[i];
        if (byte == '%' && i + 2 < size && isxdigit(text[i + 1]) && isxdigit(text[i + 2])) {
            byte = strtol((char[]){(char)text[i + 1], (char)text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        value.text[count++] = (char)byte;
    }
    value.text[count] = '\0';
    return value;
}

bool sheaf_header_read_number(const uint8_t *text, size_t size, uint64_t *out) {
    *out = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] < '0' || text[i] > '9')
            return false;
        *out = 10 * *out + (text[i] - '0');
    }
    return size && size <= MAX_DIGITS;
}

bool sheaf_header_read_timeout(const uint8_t *text, size_t size, uint64_t *milliseconds) {
    static const struct {
        char letter;
        uint64_t times, over;
    } units[] = {{'H', 3600000, 1}, {'M', 60000, 1}, {'S', 1000, 1},
                 {'m', 1, 1},       {'u', 1, 1000},  {'n', 1, 1000000}};
    uint64_t count;
    if (!size || size > MAX_TIMEOUT_DIGITS + 1 || !sheaf_header_read_number(text, size - 1, &count))
        return false;
    for (size_t i = 0; i < SHEAF_COUNT(units); i++) {
        if (units[i].letter != (char)text[size - 1])
            continue;
        *milliseconds = count ? (count * units[i].times - 1) / units[i].over + 1 : 1;
        return true;
    }
    return false;
}
