/* Non-blocking reads and writes on a TCP socket, with or without TLS. */
#include "transports/grpc/connection.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

static const sheaf_constant_error dropped = {
    .error = {.code = SHEAF_UNAVAILABLE, .message = "the other end closed the connection"}};

sheaf_status sheaf_socket_error(int number) {
    if (!number || number == ECONNRESET || number == EPIPE)
        return (sheaf_status)&dropped.error;
    return sheaf_fail(SHEAF_UNAVAILABLE, "%s", uv_strerror(uv_translate_sys_error(number)));
}

bool sheaf_socket_was_dropped(sheaf_status error) {
    return error == &dropped.error;
}

static sheaf_status tls_outcome(sheaf_socket *socket, int result) {
    int number = errno, kind = SSL_get_error(socket->tls, result);
    socket->is_full |= kind == SSL_ERROR_WANT_WRITE;
    if (kind == SSL_ERROR_NONE || kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return SHEAF_OK;
    if (kind == SSL_ERROR_SSL)
        return sheaf_tls_failure(socket->tls);
    return sheaf_socket_error(kind == SSL_ERROR_SYSCALL ? number : 0);
}

static void forget_errors(void) {
    ERR_clear_error();
    errno = 0;
}

static sheaf_status plain_outcome(ssize_t result, size_t *moved) {
    if (result > 0)
        *moved = (size_t)result;
    else if (!result || errno != EAGAIN)
        return sheaf_socket_error(result ? errno : 0);
    return SHEAF_OK;
}

sheaf_status sheaf_socket_read(sheaf_socket *socket, void *bytes, size_t size, size_t *moved) {
    *moved = 0;
    if (!socket->tls)
        return plain_outcome(recv(socket->descriptor, bytes, size, 0), moved);
    forget_errors();
    return tls_outcome(socket, SSL_read_ex(socket->tls, bytes, size, moved));
}

sheaf_status sheaf_socket_write(sheaf_socket *socket, const void *bytes, size_t size,
                                size_t *moved) {
    *moved = 0;
    if (socket->tls) {
        forget_errors();
        return tls_outcome(socket, SSL_write_ex(socket->tls, bytes, size, moved));
    }
    SHEAF_TRY(plain_outcome(send(socket->descriptor, bytes, size, MSG_NOSIGNAL), moved));
    socket->is_full |= !*moved;
    return SHEAF_OK;
}

bool sheaf_socket_is_delivered(const sheaf_socket *socket) {
    int unacknowledged;
    return ioctl(socket->descriptor, TIOCOUTQ, &unacknowledged) || !unacknowledged;
}

void sheaf_socket_close(sheaf_socket *socket) {
    SSL_free(socket->tls);
    close(socket->descriptor);
    *socket = (sheaf_socket){.descriptor = -1};
}
