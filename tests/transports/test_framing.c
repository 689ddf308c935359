/* gRPC's framing and headers, and addresses: all without a socket. */
#include <string.h>

#include "base/random.h"
#include "tests/support/check.h"
#include "transports/grpc/address.h"
#include "transports/grpc/framing.h"
#include "transports/grpc/headers.h"

static void pass_in_pieces(size_t size, bool is_chunked, size_t longest) {
    sheaf_bytes *message = sheaf_bytes_create(size), *received;
    for (size_t i = 0; i < size; i++)
        message->data[i] = (char)sheaf_random(size, i);
    sheaf_body_writer writer = {.is_chunked = is_chunked, .message = message};
    sheaf_body_reader reader = {.is_chunked = is_chunked, .limit = size};
    if (is_chunked)
        assert_ok(sheaf_body_reader_announce(&reader, size));
    uint8_t piece[1 << 14];
    for (size_t i = 0; !sheaf_body_writer_is_done(&writer); i++) {
        size_t given = sheaf_body_writer_next(&writer, piece, 1 + sheaf_random(1, i) % longest);
        assert_ok(sheaf_body_reader_feed(&reader, piece, given));
    }
    assert_ok(sheaf_body_reader_finish(&reader, &received));
    assert_int_equal(received->size, size);
    assert_memory_equal(received->data, message->data, size);
    sheaf_release(received);
    sheaf_release(message);
}

static void test_messages_survive_any_cutting(void **state) {
    (void)state;
    const size_t sizes[] = {0, 1, 127, 128, 16384, SHEAF_CHUNK_BYTES, 2 * SHEAF_CHUNK_BYTES + 1};
    for (size_t i = 0; i < SHEAF_COUNT(sizes); i++)
        for (int is_chunked = 0; is_chunked < 2; is_chunked++)
            pass_in_pieces(sizes[i], is_chunked, sizes[i] < SHEAF_CHUNK_BYTES ? 3 : 1 << 14);
}

static void test_memory_follows_what_has_arrived(void **state) {
    (void)state;
    sheaf_account *account;
    assert_ok(sheaf_account_create(0, NULL, &account));
    sheaf_body_reader reader = {.limit = 1 << 30, .account = account};
    assert_error(sheaf_body_reader_feed(&reader, (const uint8_t *)"\0\x40\0\0\1x", 6),
                 SHEAF_OVER_BUDGET, "1073741825 bytes is above the limit of 1073741824");
    assert_int_equal(account->bytes, 0);
    reader = (sheaf_body_reader){.limit = 1 << 30, .account = account};
    assert_ok(sheaf_body_reader_feed(&reader, (const uint8_t *)"\0\x40\0\0\0x", 6));
    assert_in_range(account->bytes, 1, 128 << 10);
    sheaf_release(reader.charged);
    assert_int_equal(account->bytes, 0);
    sheaf_release(account);
}

static void test_chunks_that_lie(void **state) {
    (void)state;
    const char bodies[][12] = {"\0\0\0\0\3\x12\1x", "\0\0\0\0\3\x0a\2xy", "\0\0\0\0\0\x0a\1x",
                               "\0\0\0\0\7\x0a\xff\xff\xff\xff\xff\xff"};
    for (size_t i = 0; i < SHEAF_COUNT(bodies); i++) {
        sheaf_body_reader reader = {.is_chunked = true, .limit = 100};
        assert_ok(sheaf_body_reader_announce(&reader, 10));
        assert_error(sheaf_body_reader_feed(&reader, (const uint8_t *)bodies[i], sizeof bodies[i]),
                     SHEAF_INVALID, "malformed");
        assert_null(reader.charged);
    }
}

static uint64_t timeout_of(const char *text) {
    uint64_t milliseconds;
    return sheaf_header_read_timeout((const uint8_t *)text, strlen(text), &milliseconds)
               ? milliseconds
               : 0;
}

static void test_timeouts(void **state) {
    (void)state;
    assert_int_equal(timeout_of("99999999H"), 99999999ULL * 3600000);
    assert_int_equal(timeout_of("2M"), 120000);
    assert_int_equal(timeout_of("1001u"), 2);
    assert_int_equal(timeout_of("0n"), 1);
    const char *const bad[] = {"", "S", "1", "1s", "-1S", "123456789S"};
    for (size_t i = 0; i < SHEAF_COUNT(bad); i++)
        assert_int_equal(timeout_of(bad[i]), 0);
}

static void test_messages_stay_text_in_a_header(void **state) {
    (void)state;
    const char *message = " 100% café\r\ngrpc-status: 0";
    sheaf_header_value escaped = sheaf_header_escape(message);
    assert_string_equal(escaped.text, "%20100%25 caf%C3%A9%0D%0Agrpc-status: 0");
    assert_string_equal(sheaf_header_unescape((uint8_t *)escaped.text, strlen(escaped.text)).text,
                        message);
    assert_string_equal(sheaf_header_unescape((const uint8_t *)"%zz%4", 5).text, "%zz%4");
    char endless[2 * sizeof escaped] = {0};
    memset(endless, '\n', sizeof endless - 1);
    assert_int_equal(strlen(sheaf_header_escape(endless).text) % 3, 0);
}

static bool is_loopback(const char *text) {
    sheaf_address address;
    sheaf_endpoints endpoints;
    assert_ok(sheaf_address_parse(text, &address));
    assert_string_equal(sheaf_label_address(&address).text, text);
    assert_ok(sheaf_address_resolve(&address, &endpoints));
    return sheaf_endpoint_is_loopback(&endpoints.items[0]);
}

static void test_addresses(void **state) {
    (void)state;
    assert_true(is_loopback("127.8.9.1:0") && is_loopback("[::1]:65535") &&
                is_loopback("[::ffff:127.0.0.1]:1"));
    assert_false(is_loopback("0.0.0.0:1") || is_loopback("[::]:1") ||
                 is_loopback("192.0.2.127:1") || is_loopback("[::ffff:192.0.2.1]:1"));
    const char *const bad[] = {"",     "a",     ":1",   "a:",        "a:65536",
                               "a:+1", "::1:1", "[]:1", "http://a:1"};
    for (size_t i = 0; i < SHEAF_COUNT(bad); i++)
        assert_error(sheaf_address_parse(bad[i], &(sheaf_address){0}), SHEAF_INVALID, "HOST:PORT");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_messages_survive_any_cutting),
        cmocka_unit_test(test_memory_follows_what_has_arrived),
        cmocka_unit_test(test_chunks_that_lie),
        cmocka_unit_test(test_timeouts),
        cmocka_unit_test(test_messages_stay_text_in_a_header),
        cmocka_unit_test(test_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
