/* Sets up OpenSSL for a server or a client, and explains its failures. */
#include "transports/grpc/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "serialization/open_beneath_root.h"

static const unsigned char protocols[] = {2, 'h', '2'};

struct sheaf_tls {
    SSL_CTX *context;
    bool is_server;
    char *server_name; /* that a client asks for; NULL for a number */
};

static void destroy_tls(void *object) {
    sheaf_tls *tls = object;
    SSL_CTX_free(tls->context);
    sheaf_release(tls->server_name);
}

static const char *reason_for(unsigned long error) {
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    return reason ? reason : "no cause is known";
}

static const char *advise_on_verdict(long verdict) {
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return "use an address that the certificate is for, or give that as \"name\"";
    if (verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID)
        return "check the clocks, or make a new certificate";
    return "the other end needs a certificate for its role, from this end's authority";
}

/* An alert is the other end's refusal. */
static const char *advise_on_reason(int reason, bool is_server) {
    if (reason == SSL_R_WRONG_VERSION_NUMBER)
        return is_server ? "the caller does not speak TLS, so give its `remote` \"tls\""
                         : "the worker does not speak TLS, so give it --tls-certificate, or remove "
                           "\"tls\"";
    if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE ||
        reason == SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED)
        return "the caller's \"tls\" needs a \"certificate\" and its \"key\"";
    return is_server ? "the caller's own error may say more" : "the worker's log may say more";
}

sheaf_status sheaf_tls_failure(const SSL *session) {
    unsigned long error = ERR_get_error();
    const char *reason = reason_for(error);
    long verdict = SSL_get_verify_result(session);
    if (verdict != X509_V_OK)
        return sheaf_fail(SHEAF_FAILED, "TLS: %s; %s", X509_verify_cert_error_string(verdict),
                          advise_on_verdict(verdict));
    return sheaf_fail(SHEAF_FAILED, "TLS: %s; %s", reason,
                      advise_on_reason(ERR_GET_REASON(error), SSL_is_server(session)));
}

static sheaf_status expect_loaded(int result, const char *path, const char *role) {
    if (result == 1)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s: cannot be used as %s (%s); scripts/make-certificates makes such files",
                      path, role, reason_for(ERR_get_error()));
}

/* By default OpenSSL would prompt on the terminal. */
static int refuse_passphrase(char *buffer, int size, int writing, void *unused) {
    (void)buffer, (void)size, (void)writing, (void)unused;
    return -1;
}

/* The data executor does not recognize a key in a larger file, and so could serve it. */
static sheaf_status expect_recognizable(const char *key) {
    struct stat facts;
    if (stat(key, &facts) || facts.st_size <= SHEAF_MAX_KEY_FILE_BYTES)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s: a key's file has at most %d bytes; put the key in a file of its own",
                      key, SHEAF_MAX_KEY_FILE_BYTES);
}

static sheaf_status load_identity(SSL_CTX *context, sheaf_tls_files files) {
    if (!files.certificate != !files.key)
        return sheaf_fail(SHEAF_INVALID,
                          "a TLS certificate and its key must be given together: add the %s",
                          files.key ? "certificate" : "key");
    if (!files.certificate)
        return SHEAF_OK;
    SHEAF_TRY(expect_recognizable(files.key));
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    SHEAF_TRY(expect_loaded(SSL_CTX_use_certificate_chain_file(context, files.certificate),
                            files.certificate, "a certificate in PEM form"));
    return expect_loaded(SSL_CTX_use_PrivateKey_file(context, files.key, SSL_FILETYPE_PEM) == 1 &&
                             SSL_CTX_check_private_key(context) == 1,
                         files.key, "the certificate's key, in PEM form and without a passphrase");
}

static sheaf_status open_context(sheaf_tls *tls, sheaf_tls_files files) {
    ERR_clear_error();
    SSL_CTX *context = tls->context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20"))
        return sheaf_fail(SHEAF_FAILED, "cannot set up TLS: %s", reason_for(ERR_get_error()));
    /* HTTP/2 notices by itself when it is cut short. */
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SHEAF_TRY(load_identity(context, files));
    if (!files.authority)
        return SHEAF_OK;
    return expect_loaded(SSL_CTX_load_verify_file(context, files.authority), files.authority,
                         "an authority's certificate in PEM form");
}

static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *unused) {
    (void)session, (void)unused;
    bool agreed = SSL_select_next_proto((unsigned char **)chosen, size, protocols, sizeof protocols,
                                        offered, offered_size) == OPENSSL_NPN_NEGOTIATED;
    return agreed ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static sheaf_status set_up_server(sheaf_tls *tls, sheaf_tls_files files) {
    if (!files.certificate && !files.key)
        return sheaf_fail(SHEAF_INVALID, "a server with a TLS authority needs a certificate and a "
                                         "key of its own: add --tls-certificate and --tls-key");
    SHEAF_TRY(open_context(tls, files));
    tls->is_server = true;
    SSL_CTX_set_alpn_select_cb(tls->context, choose_protocol, NULL);
    if (files.authority)
        SSL_CTX_set_verify(tls->context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return SHEAF_OK;
}

static sheaf_status set_up_client(sheaf_tls *tls, sheaf_tls_files files, const char *host) {
    SHEAF_TRY(open_context(tls, files));
    SSL_CTX_set_verify(tls->context, SSL_VERIFY_PEER, NULL);
    if (SSL_CTX_set_alpn_protos(tls->context, protocols, sizeof protocols) ||
        (!files.authority && !SSL_CTX_set_default_verify_paths(tls->context)))
        return sheaf_no_memory();
    X509_VERIFY_PARAM *demands = SSL_CTX_get0_param(tls->context);
    X509_VERIFY_PARAM_set_hostflags(demands, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(demands, host))
        return SHEAF_OK;
    if (!*host) /* OpenSSL would take it for "any" */
        return sheaf_fail(
            SHEAF_INVALID,
            "the name to expect in a certificate is empty; give one, or leave it out");
    tls->server_name = sheaf_text_copy(host, strlen(host));
    return tls->server_name && X509_VERIFY_PARAM_set1_host(demands, host, 0) ? SHEAF_OK
                                                                             : sheaf_no_memory();
}

static sheaf_status create_tls(sheaf_tls_files files, const char *host, sheaf_tls **out) {
    SHEAF_SCOPED sheaf_tls *tls = sheaf_object_create(sizeof *tls, destroy_tls);
    if (!tls)
        return sheaf_no_memory();
    SHEAF_TRY(host ? set_up_client(tls, files, host) : set_up_server(tls, files));
    *out = SHEAF_TAKE(tls);
    return SHEAF_OK;
}

sheaf_status sheaf_tls_for_server(sheaf_tls_files files, sheaf_tls **out) {
    return create_tls(files, NULL, out);
}

sheaf_status sheaf_tls_for_client(sheaf_tls_files files, const char *host, sheaf_tls **out) {
    return create_tls(files, host, out);
}

SSL *sheaf_tls_begin(const sheaf_tls *tls, int descriptor) {
    SSL *session = SSL_new(tls->context);
    if (!session || !SSL_set_fd(session, descriptor) ||
        (tls->server_name && !SSL_set_tlsext_host_name(session, tls->server_name))) {
        SSL_free(session);
        return NULL;
    }
    if (tls->is_server)
        SSL_set_accept_state(session);
    else
        SSL_set_connect_state(session);
    return session;
}
