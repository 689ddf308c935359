/* Parsing and resolving addresses, and opening TCP sockets. */
#include "transports/grpc/address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_PORT = 65535,
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC
};

static bool read_port(const char *text, unsigned *out) {
    size_t digits = strspn(text, "0123456789");
    *out = (unsigned)strtoul(text, NULL, 10);
    return digits && digits < sizeof "65535" && !text[digits] && *out <= MAX_PORT;
}

static bool read_host(const char *text, size_t size, char *out) {
    bool bracketed = size >= 2 && text[0] == '[' && text[size - 1] == ']';
    text += bracketed;
    size -= bracketed ? 2 : 0;
    if (!size || size > SHEAF_MAX_HOST_BYTES)
        return false;
    memcpy(out, text, size);
    out[size] = '\0';
    return !strpbrk(out, bracketed ? "[]/ \t\r\n" : ":[]/ \t\r\n");
}

sheaf_status sheaf_address_parse(const char *text, sheaf_address *out) {
    const char *colon = strrchr(text, ':');
    if (colon && read_port(colon + 1, &out->port) &&
        read_host(text, (size_t)(colon - text), out->host))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "expected HOST:PORT, such as localhost:7000 or [::1]:7000, found \"%s\"",
                      text);
}

sheaf_address_label sheaf_label_address(const sheaf_address *address) {
    sheaf_address_label label;
    snprintf(label.text, sizeof label.text, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
             address->host, (uint16_t)address->port);
    return label;
}

static void add_endpoint(sheaf_endpoints *all, const struct addrinfo *found) {
    for (size_t i = 0; i < all->count; i++)
        if (!memcmp(&all->items[i].name, found->ai_addr, found->ai_addrlen))
            return;
    sheaf_endpoint *endpoint = &all->items[all->count++];
    *endpoint = (sheaf_endpoint){.size = found->ai_addrlen};
    memcpy(&endpoint->name, found->ai_addr, found->ai_addrlen);
}

sheaf_status sheaf_address_resolve(const sheaf_address *address, sheaf_endpoints *out) {
    char port[sizeof "65535"];
    snprintf(port, sizeof port, "%u", (uint16_t)address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int failure = getaddrinfo(address->host, port, &hints, &found);
    if (failure)
        return sheaf_fail(SHEAF_UNAVAILABLE, "cannot look up %s: %s", address->host,
                          gai_strerror(failure));
    out->count = 0;
    for (struct addrinfo *next = found; next && out->count < SHEAF_MAX_ENDPOINTS;
         next = next->ai_next)
        add_endpoint(out, next);
    freeaddrinfo(found);
    return SHEAF_OK;
}

bool sheaf_endpoint_is_wildcard(const sheaf_endpoint *endpoint) {
    if (endpoint->name.ss_family == AF_INET)
        return ((const struct sockaddr_in *)&endpoint->name)->sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)&endpoint->name)->sin6_addr);
}

bool sheaf_endpoint_is_loopback(const sheaf_endpoint *endpoint) {
    if (endpoint->name.ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)&endpoint->name)->sin_addr.s_addr) >> 24 ==
               IN_LOOPBACKNET;
    const struct in6_addr *number = &((const struct sockaddr_in6 *)&endpoint->name)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(number) ||
           (IN6_IS_ADDR_V4MAPPED(number) && number->s6_addr[12] == IN_LOOPBACKNET);
}

static in_port_t *port_of(sheaf_endpoint *endpoint) {
    if (endpoint->name.ss_family == AF_INET)
        return &((struct sockaddr_in *)&endpoint->name)->sin_port;
    return &((struct sockaddr_in6 *)&endpoint->name)->sin6_port;
}

static void set_option(int descriptor, int level, int option, int value) {
    setsockopt(descriptor, level, option, &value, sizeof value);
}

static int give_up(int descriptor) {
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

/* Loopback is never congested, and BBR, where it is the default, would slow a large message by
 * pacing it. */
static void tune(int descriptor, const sheaf_endpoint *other) {
    set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
    if (sheaf_endpoint_is_loopback(other))
        setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno" - 1);
}

int sheaf_endpoint_connect(const sheaf_endpoint *endpoint) {
    int descriptor = socket(endpoint->name.ss_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (descriptor < 0)
        return -1;
    tune(descriptor, endpoint);
    bool began = !connect(descriptor, (const struct sockaddr *)&endpoint->name, endpoint->size) ||
                 errno == EINPROGRESS;
    return began ? descriptor : give_up(descriptor);
}

int sheaf_endpoint_listen(const sheaf_endpoint *endpoint, unsigned *port) {
    sheaf_endpoint own = *endpoint;
    struct sockaddr *name = (struct sockaddr *)&own.name;
    *port_of(&own) = htons((uint16_t)*port);
    int descriptor = socket(name->sa_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (descriptor < 0)
        return -1;
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1); /* so a worker can restart at once */
    if (name->sa_family == AF_INET6)
        set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0); /* [::] takes IPv4 too */
    if (bind(descriptor, name, own.size) || listen(descriptor, SOMAXCONN) ||
        getsockname(descriptor, name, &own.size))
        return give_up(descriptor);
    *port = ntohs(*port_of(&own));
    return descriptor;
}

int sheaf_accept(int listening, sheaf_address *caller) {
    sheaf_endpoint other = {.size = sizeof other.name};
    struct sockaddr *name = (struct sockaddr *)&other.name;
    int descriptor = accept4(listening, name, &other.size, SOCKET_FLAGS);
    if (descriptor < 0)
        return -1;
    tune(descriptor, &other);
    *caller = (sheaf_address){"?", ntohs(*port_of(&other))};
    getnameinfo(name, other.size, caller->host, sizeof caller->host, NULL, 0, NI_NUMERICHOST);
    return descriptor;
}
