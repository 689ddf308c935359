/* Protobuf messages, and gRPC's frames and headers. */
#include <string.h>

#include "computations/closure.h"
#include "importers/tff/older_values.h"
#include "importers/xla/model.h"
#include "sheaf/notation.h"
#include "sheaf/onnx.h"
#include "sheaf/tff.h"
#include "sheaf/xla.h"
#include "tests/fuzz/targets/fields.h"
#include "tests/fuzz/targets/fuzz.h"
#include "transports/grpc/address.h"
#include "transports/grpc/framing.h"
#include "transports/grpc/headers.h"
#include "values/value.h"

static sheaf_status read_value(sheaf_string bytes, sheaf_value **out) {
    Sheaf__Value *message;
    SHEAF_TRY(sheaf_message_read(&sheaf__value__descriptor, bytes.bytes, bytes.size, &message));
    sheaf_status status = sheaf_value_from_proto(NULL, message, out);
    sheaf_release(message);
    return status;
}

static void check_value(const sheaf_value *value, unsigned forms) {
    sheaf_arena arena = {0};
    Sheaf__Value *message;
    sheaf_bytes *bytes = NULL;
    sheaf_value *again = NULL;
    if (fuzz_affords(sheaf_value_to_proto(&arena, value, &message)) &&
        fuzz_affords(sheaf_older_forms_write(&arena, value, forms, message))) {
        fuzz_must(sheaf_message_write(&message->base, 0, &bytes));
        fuzz_must(sheaf_annotate(read_value((sheaf_string){bytes->data, bytes->size}, &again),
                                 "reading back"));
        FUZZ_EXPECT(value->holds & SHEAF_HOLDS(SHEAF_FUNCTION) || sheaf_value_equal(value, again));
    }
    sheaf_release(again);
    sheaf_release(bytes);
    sheaf_arena_clear(&arena);
}

/* The datasets in a Value are programs. */
static bool check_makers(sheaf_string bytes) {
    Sheaf__Value *message;
    sheaf_list *makers = NULL;
    if (!fuzz_affords(
            sheaf_message_read(&sheaf__value__descriptor, bytes.bytes, bytes.size, &message)))
        return false;
    bool accepted = fuzz_affords(sheaf_value_makers(message, &(unsigned){0}, &makers));
    for (size_t i = 0; accepted && i < sheaf_list_count(makers); i++)
        fuzz_check_computation(sheaf_retain(sheaf_closure_of(sheaf_list_item(makers, i))->body));
    accepted = accepted && sheaf_list_count(makers);
    sheaf_release(makers);
    sheaf_release(message);
    return accepted;
}

/* A Value, which may hold types and computations. */
bool fuzz_protobuf(sheaf_string input) {
    sheaf_value *value = NULL;
    fuzz_affords(read_value(input, &value));
    if (value) {
        check_value(value, SHEAF_SENT_ELEMENTS);
        check_value(value, SHEAF_SENT_ELEMENTS | SHEAF_SENT_TENSOR_PROTO);
    }
    sheaf_release(value);
    return value || check_makers(input);
}

enum {
    BARE_GRAPH = 15, /* no field of a Computation */
    INPUT = 1,
    OUTPUT = 2,
    UPDATE = 3,
    MOST_NAMES = 8
};

/* `names` is fields, each of which names a node. The stack's other end runs nothing. */
static bool wrap_graph(sheaf_string graph, sheaf_string names) {
    const char *inputs[MOST_NAMES], *outputs[MOST_NAMES];
    sheaf_graph_options options = {.size = sizeof options, .inputs = inputs, .outputs = outputs};
    sheaf_arena arena = {0};
    fuzz_field field;
    for (size_t i = 0; i < MOST_NAMES && fuzz_take_field(&names, &field); i++) {
        sheaf_bytes *name = fuzz_copy(field.content);
        fuzz_must(sheaf_arena_hold(&arena, name));
        if (field.key >> 3 == INPUT)
            inputs[options.input_count++] = name->data;
        else if (field.key >> 3 == OUTPUT)
            outputs[options.output_count++] = name->data;
        else
            *(field.key >> 3 == UPDATE ? &options.update : &options.initializer) = name->data;
    }
    sheaf_executor *stack;
    sheaf_wrapped *wrapped = NULL;
    fuzz_must(fuzz_stack_create(FUZZ_REMOTE_STACK, &stack));
    bool accepted =
        fuzz_affords(sheaf_wrapped_from_graph(stack, graph.bytes, graph.size, &options, &wrapped));
    sheaf_release(wrapped);
    sheaf_release(stack);
    sheaf_arena_clear(&arena);
    return accepted;
}

/* A Computation, which may hold GraphDefs; or a bare one, and then the names to wrap it with. */
bool fuzz_graph(sheaf_string input) {
    sheaf_string rest = input;
    fuzz_field first;
    if (fuzz_take_field(&rest, &first) && first.key >> 3 == BARE_GRAPH)
        return wrap_graph(first.content, rest);
    sheaf_computation *program;
    if (!fuzz_affords(sheaf_computation_from_tff(input.bytes, input.size, &program)))
        return false;
    fuzz_check_computation(program);
    return true;
}

bool fuzz_onnx(sheaf_string input) {
    sheaf_computation *program;
    if (!fuzz_affords(
            sheaf_computation_from_onnx(input.bytes, input.size, fuzz_folder(), &program)))
        return false;
    /* Raw weights may hold a NaN with a payload, which text does not keep: see docs/formats.md. */
    char *text = NULL;
    if (fuzz_affords(sheaf_computation_to_text(program, &text)) && !strstr(text, "\"NaN\""))
        fuzz_check_computation(sheaf_retain(program));
    sheaf_release(text);
    sheaf_release(program);
    return true;
}

enum {
    MESSAGE_LIMIT = 1 << 22
};

/* The message in a body that arrives `step` bytes at a time, or NULL. */
static sheaf_bytes *deframe(sheaf_string body, bool is_chunked, uint64_t announced, size_t step) {
    sheaf_body_reader inflow = {.is_chunked = is_chunked, .limit = MESSAGE_LIMIT};
    sheaf_bytes *message = NULL;
    sheaf_status status = is_chunked ? sheaf_body_reader_announce(&inflow, announced) : SHEAF_OK;
    for (size_t at = 0; !status && at < body.size; at += step)
        status = sheaf_body_reader_feed(&inflow, (const uint8_t *)body.bytes + at,
                                        body.size - at < step ? body.size - at : step);
    if (!status)
        status = sheaf_body_reader_finish(&inflow, &message);
    FUZZ_EXPECT(!status || sheaf_status_code(status) == SHEAF_INVALID ||
                sheaf_status_code(status) == SHEAF_OVER_BUDGET);
    sheaf_release(status);
    sheaf_release(inflow.charged);
    return message;
}

/* Takes `b`. */
static void expect_same(const sheaf_bytes *a, sheaf_bytes *b) {
    FUZZ_EXPECT(a && b ? a->size == b->size && !memcmp(a->data, b->data, a->size) : a == b);
    sheaf_release(b);
}

static void check_framing(const sheaf_bytes *message, bool is_chunked, size_t step) {
    sheaf_body_writer outflow = {.is_chunked = is_chunked, .message = message};
    sheaf_text body = {0};
    while (!sheaf_body_writer_is_done(&outflow)) {
        uint8_t piece[UINT8_MAX + 1];
        sheaf_text_write(&body, (char *)piece, sheaf_body_writer_next(&outflow, piece, step));
    }
    expect_same(message, deframe((sheaf_string){body.bytes.items, body.bytes.count}, is_chunked,
                                 message->size, step));
    sheaf_text_discard(&body);
}

/* Parsing an address looks nothing up. */
static void read_header(sheaf_string header) {
    const uint8_t *text = (const uint8_t *)header.bytes;
    uint64_t milliseconds;
    FUZZ_EXPECT(!sheaf_header_read_timeout(text, header.size, &milliseconds) || milliseconds);
    sheaf_header_value escaped = sheaf_header_escape(sheaf_header_unescape(text, header.size).text);
    FUZZ_EXPECT(nghttp2_check_header_value((uint8_t *)escaped.text, strlen(escaped.text)));

    sheaf_bytes *terminated = fuzz_copy(header);
    sheaf_address address, again;
    if (fuzz_accepts(sheaf_address_parse(terminated->data, &address))) {
        fuzz_must(sheaf_address_parse(sheaf_label_address(&address).text, &again));
        FUZZ_EXPECT(!strcmp(address.host, again.host) && address.port == again.port);
    }
    sheaf_release(terminated);
}

/* A byte for the size of the pieces, a header's value on a line, and a body. If the value is a
 * number, the body is chunked and has that size. How it is cut into pieces must not matter. */
bool fuzz_grpc(sheaf_string input) {
    size_t step = 1 + (size_t)fuzz_take_byte(&input);
    sheaf_string header = fuzz_take_line(&input);
    read_header(header);
    uint64_t size = 0;
    bool is_chunked = sheaf_header_read_number((const uint8_t *)header.bytes, header.size, &size);
    sheaf_bytes *message = deframe(input, is_chunked, size, step);
    expect_same(message, deframe(input, is_chunked, size, input.size));
    if (message)
        check_framing(message, is_chunked, step);
    sheaf_release(message);
    return message != NULL;
}

/* An HloModuleProto, as a program and as a model. */
bool fuzz_hlo(sheaf_string input) {
    sheaf_computation *program, *model;
    if (!fuzz_affords(sheaf_computation_from_hlo(input.bytes, input.size, &program)))
        return false;
    fuzz_check_computation(program);
    if (fuzz_affords(sheaf_import_module_as_model(input.bytes, input.size, &model)))
        fuzz_check_computation(model);
    return true;
}
