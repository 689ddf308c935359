/* safetensors and checkpoints. Each is some JSON and then bytes. An input that starts with a line
 * of JSON gets the lengths and the checksum that it needs, and any other is read as it is. */
#include <string.h>

#include "datasets/encoding/encoding.h"
#include "jobs/output/checkpoint.h"
#include "jobs/training/value_bytes.h"
#include "serialization/tensors/safetensors.h"
#include "tests/fuzz/targets/fuzz.h"

static void check_tensors(const sheaf_value *tensors, const sheaf_value *metadata) {
    sheaf_bytes *bytes;
    sheaf_value *tensors_again, *metadata_again;
    fuzz_must(sheaf_safetensors_write(tensors, metadata, &bytes));
    fuzz_must(sheaf_safetensors_read(bytes->data, bytes->size, &metadata_again, &tensors_again));
    FUZZ_EXPECT(sheaf_value_equal(tensors, tensors_again));
    FUZZ_EXPECT(sheaf_value_equal(metadata, metadata_again));
    sheaf_release(metadata_again);
    sheaf_release(tensors_again);
    sheaf_release(bytes);
}

static bool read_safetensors(sheaf_string file) {
    sheaf_value *tensors, *metadata;
    sheaf_encoding *encoding = NULL;
    if (!fuzz_accepts(sheaf_safetensors_read(file.bytes, file.size, &metadata, &tensors)))
        return false;
    check_tensors(tensors, metadata);
    fuzz_accepts(sheaf_encoding_load(metadata, &encoding));
    sheaf_release(encoding);
    sheaf_release(metadata);
    sheaf_release(tensors);
    return true;
}

static bool read_checkpoint(sheaf_string file) {
    sheaf_value *value = NULL;
    bool accepted =
        fuzz_accepts(sheaf_checkpoint_read(fuzz_put("input", file), &(uint32_t){0}, &value));
    sheaf_release(value);
    return accepted;
}

static void write_number(sheaf_text *file, uint64_t number, size_t size) {
    sheaf_text_write(file, (const char *)&number, size);
}

static void wrap(sheaf_string input, bool is_checkpoint, sheaf_text *file) {
    sheaf_string json = fuzz_take_line(&input);
    if (is_checkpoint) {
        sheaf_text_put(file, "sheaf-checkpoint");
        write_number(file, 1, sizeof(uint32_t));
    }
    write_number(file, json.size, sizeof(uint64_t));
    sheaf_text_write(file, json.bytes, json.size);
    sheaf_text_write(file, input.bytes, input.size);
    if (is_checkpoint) {
        uint32_t checksum = sheaf_checksum(0, file->bytes.items, file->bytes.count);
        write_number(file, file->bytes.count, sizeof(uint64_t));
        write_number(file, checksum, sizeof checksum);
    }
}

bool fuzz_weights(sheaf_string input) {
    bool is_checkpoint = memmem(input.bytes, input.size, "sheaf-type", strlen("sheaf-type"));
    sheaf_text file = {0};
    if (input.size && input.bytes[0] == '{') {
        wrap(input, is_checkpoint, &file);
        input = (sheaf_string){file.bytes.items, file.bytes.count};
    }
    bool accepted = (is_checkpoint ? read_checkpoint : read_safetensors)(input);
    sheaf_text_discard(&file);
    return accepted;
}
