#include "datasets/json_builder.h"

#include "serialization/json/text.h"
#include "serialization/utf8.h"
#include "values/value.h"

json_t *sheaf_json_append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *sheaf_json_put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *sheaf_json_of_words(const sheaf_string_table *words) {
    json_t *list = json_array();
    for (size_t i = 0; i < sheaf_string_table_count(words); i++)
        list = sheaf_json_append(list, json_string(sheaf_string_table_word(words, i).bytes));
    return list;
}

bool sheaf_json_can_hold(sheaf_string text) {
    return sheaf_utf8_valid_run(text.bytes, text.size) == text.size;
}

sheaf_status sheaf_json_write(json_t *document, sheaf_text *text) {
    if (!document)
        return sheaf_no_memory();
    sheaf_text_json(text, document, JSON_ENCODE_ANY);
    json_decref(document);
    return text->exhausted ? sheaf_no_memory() : SHEAF_OK;
}

sheaf_status sheaf_json_to_str(json_t *document, sheaf_value **out) {
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text text = {0};
    SHEAF_TRY(sheaf_json_write(document, &text));
    return sheaf_value_tensor(SHEAF_STR, 0, NULL,
                              &(sheaf_string){text.bytes.items, text.bytes.count}, out);
}

sheaf_status sheaf_json_from_str(const sheaf_value *text, const char *label, json_t **out) {
    if (text->kind != SHEAF_TENSOR || text->tensor.dtype != SHEAF_STR || text->tensor.rank)
        return sheaf_fail(SHEAF_INVALID, "%s: expected a str", label);
    const sheaf_string *string = text->tensor.elements;
    return sheaf_json_parse(string->bytes, string->size, label, out);
}
