/* Bytes in, one bounded HTTP request out. It knows nothing of sockets. */
#ifndef REQUEST_H
#define REQUEST_H

#include <stdbool.h>

#include <http_parser.h>

/* Every text ends with a zero. */
typedef struct request {
    http_parser parser;
    bool complete;            /* it has been read to its end, or as far as a flaw */
    enum http_status refusal; /* the answer to that flaw, or 0 */
    bool keep_alive;
    char url[256], authorization[256], body[8192];
    size_t url_size, authorization_size, body_size;

    char field[sizeof "authorization"]; /* the start of the current header's name */
    size_t field_size;
    bool in_value;
} request;

void request_reset(request *self);

/* Returns how many of the bytes it took, which is all of them unless it is now complete. */
size_t request_feed(request *self, const char *bytes, size_t size);

#endif
