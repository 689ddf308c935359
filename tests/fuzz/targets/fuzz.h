/* The targets of libFuzzer, which the test suite also replays: see docs/limits.md.
 *
 * A target gives any bytes to a parser. It aborts if the parser refuses them in the wrong way, or
 * if what it read does not survive being written and read again. The sanitizers see to the rest. */
#ifndef SHEAF_TESTS_FUZZ_H
#define SHEAF_TESTS_FUZZ_H

#include "serialization/file.h"
#include "sheaf/executor.h"

/* What an input starts with, for the mutators that keep it well formed. */
typedef enum fuzz_syntax {
    FUZZ_BYTES,
    FUZZ_TOKENS,
    FUZZ_JSON,
    FUZZ_PROTOBUF
} fuzz_syntax;

typedef struct fuzz_target {
    const char *name;
    bool (*run)(sheaf_string input); /* true if a parser took it */
    fuzz_syntax syntax;
} fuzz_target;

/* Up to a NULL name. */
extern const fuzz_target fuzz_targets[];

bool fuzz_notation(sheaf_string input);
bool fuzz_values(sheaf_string input);
bool fuzz_stored(sheaf_string input);
bool fuzz_job(sheaf_string input);
bool fuzz_stack(sheaf_string input);
bool fuzz_weights(sheaf_string input);
bool fuzz_arrays(sheaf_string input);
bool fuzz_csv(sheaf_string input);
bool fuzz_leaf(sheaf_string input);
bool fuzz_protobuf(sheaf_string input);
bool fuzz_graph(sheaf_string input);
bool fuzz_onnx(sheaf_string input);
bool fuzz_hlo(sheaf_string input);
bool fuzz_grpc(sheaf_string input);
bool fuzz_link(sheaf_string input);

/* The verdicts. */

_Noreturn void fuzz_fault(const char *format, ...) SHEAF_PRINTF(1, 2);
#define FUZZ_EXPECT(condition) ((condition) ? (void)0 : fuzz_fault("not true: %s", #condition))

/* Each takes `status`. The first allows success or a refusal of bad input, and the second also a
 * lack of memory, for inputs that may rightly ask for much. The third allows only success. */
bool fuzz_accepts(sheaf_status status);
bool fuzz_affords(sheaf_status status);
void fuzz_must(sheaf_status status);

/* The message of the last refusal. */
extern char fuzz_refusal[256];

/* These take what they are given, and hold it against its own written forms. */
void fuzz_check_type(sheaf_type *type);
void fuzz_check_computation(sheaf_computation *computation);

/* Inputs. */

/* These take from the front. A line loses its end, and a missing byte is 0. */
sheaf_string fuzz_take_line(sheaf_string *input);
uint8_t fuzz_take_byte(sheaf_string *input);

sheaf_bytes *fuzz_copy(sheaf_string input);

/* The scratch folder. Whatever path a job or a stack names is taken to be one of its files, so that
 * no input can reach another: `input`, `part.sheaf`, `rows.csv`, the folder itself, or `missing`.
 * It lasts until the process exits. */
const char *fuzz_folder(void);

/* Replaces a file there. The path lasts until the next call. */
const char *fuzz_put(const char *name, sheaf_string content);

/* Stacks. They share a runtime that lasts until the process exits. Its `remote` executor reads its
 * options as ever, but has no socket: whatever it asks is answered with the last reply set here. */
SHEAF_MUST_USE sheaf_status fuzz_stack_create(const char *text, sheaf_executor **out);
void fuzz_set_reply(sheaf_string content);

#define FUZZ_REMOTE_STACK "{\"stack\": [{\"executor\": \"remote\", \"address\": \"localhost:1\"}]}"

#endif
