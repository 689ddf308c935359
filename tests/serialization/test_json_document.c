#include <string.h>

#include "serialization/json/document.h"
#include "tests/support/values.h"

typedef struct layer {
    size_t kind;
    int64_t units;
    double rate;
    bool bias;
    const char *name;
} layer;

static sheaf_status read_layer(sheaf_json place, layer *layer) {
    static const struct {
        const char *name;
        int rank;
    } kinds[] = {{"dense", 1}, {"conv2d", 3}};
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS("type", "units", "rate", "bias", "name")));
    SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_optional(place, "type"), kinds, &layer->kind));
    SHEAF_TRY(sheaf_json_real(sheaf_json_optional(place, "rate"), SHEAF_BELOW_ONE, &layer->rate));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "bias"), &layer->bias));
    SHEAF_TRY(sheaf_json_string(sheaf_json_optional(place, "name"), &layer->name));
    return sheaf_json_integer(sheaf_json_required(place, "units"), 1, INT64_MAX, &layer->units);
}

static sheaf_status read_last_layer(const char *text, layer *layer) {
    json_t *document;
    SHEAF_TRY(sheaf_json_parse(text, strlen(text), "job.json", &document));
    sheaf_json layers = sheaf_json_required(sheaf_json_root(document, "job.json"), "layers");
    size_t count;
    sheaf_status status = sheaf_json_array(layers, 1, 2, &count);
    if (!status)
        status = read_layer(sheaf_json_item(layers, count - 1), layer);
    json_decref(document);
    return status;
}

static void what_is_left_out_keeps_its_default(void **state) {
    (void)state;
    layer layer = {.rate = 0.25, .bias = true};
    assert_ok(read_last_layer("\xef\xbb\xbf{\"layers\": [{\"units\": 1e3}]}", &layer));
    assert_true(layer.units == 1000 && layer.rate == 0.25 && layer.bias && !layer.kind);
    assert_ok(read_last_layer(
        "{\"layers\": [{\"units\": 1, \"rate\": 0, \"bias\": false, \"type\": \"conv2d\"}]}",
        &layer));
    assert_true(layer.units == 1 && layer.rate == 0 && !layer.bias && layer.kind == 1);
}

static void errors_name_the_file_the_path_and_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"layers\": [0, {\"units\": -3}]}",
         "job.json: layers[1].units: expected a whole number of at least 1, found -3"},
        {"{\"layers\": [{\"units\": 2.5}]}", "found 2.5"},
        {"{\"layers\": [{\"units\": 1e30}]}", "found 1e+30"},
        {"{\"layers\": [{\"units\": \"2\"}]}", "found \"2\""},
        {"{\"layers\": [{}]}", "layers[0].units: missing; expected a whole number"},
        {"{\"layers\": [{\"unit\": 1}]}",
         "layers[0]: unknown key \"unit\"; did you mean \"units\"?"},
        {"{\"layers\": [{\"activate\": 1}]}",
         "\"activate\"; the keys here are: type, units, rate, bias, name"},
        {"{\"layers\": [{\"type\": \"conv\"}]}", "unknown name \"conv\"; did you mean \"conv2d\"?"},
        {"{\"layers\": [{\"type\": \"gru\"}]}",
         "type: unknown name \"gru\"; the choices are: dense, conv2d"},
        {"{\"layers\": [{\"rate\": 1}]}", "expected a number of at least 0 and below 1, found 1"},
        {"{\"layers\": [{\"bias\": null}]}", "expected true or false, found null"},
        {"{\"layers\": [{\"name\": \"a\\u0000\"}]}", "without NULs"},
        {"{\"layers\": [[]]}", "expected an object, found an array"},
        {"{\"layers\": []}", "layers: expected at least 1 item, found 0"},
        {"{\"layers\": [1, 2, 3]}", "expected at most 2 items, found 3"},
        {"{\"a\": 1,\n \"a\": 2}", "job.json:2:4: duplicate object key"},
        {"{\"a\": [1,\r\n]}", "job.json:2:1: unexpected token"},
        {"", "job.json:1:1: "},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_error(read_last_layer(cases[i][0], &(layer){0}), SHEAF_INVALID, cases[i][1]);
}

static void a_long_path_keeps_its_end(void **state) {
    (void)state;
    sheaf_json place = sheaf_json_root(NULL, NULL);
    for (size_t i = 0; i < 100; i++)
        place = sheaf_json_item(sheaf_json_required(place, "children"), i);
    assert_true(!strncmp(place.path, "...", 3));
    assert_error(sheaf_json_fail(place, "%d", 7), SHEAF_INVALID, "children[98].children[99]: 7");
}

static void a_document_loads_from_a_file(void **state) {
    (void)state;
    char *folder = temporary_folder(), *path = put_text(folder, "a.json", "[1, 2]");
    json_t *document;
    assert_ok(sheaf_json_load(path, &document));
    assert_int_equal(json_array_size(document), 2);
    json_decref(document);
    sheaf_release(put_text(folder, "a.json", "visits,age\n1,2\n"));
    assert_error(sheaf_json_load(path, &document), SHEAF_INVALID, "1:1: expected a JSON object");
    sheaf_release(put_text(folder, "a.json", "\n"));
    assert_error(sheaf_json_load(path, &document), SHEAF_INVALID, "the file is empty");
    sheaf_release(folder);
    assert_error(sheaf_json_load(path, &document), SHEAF_INVALID, "a.json: no such file");
    sheaf_release(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_left_out_keeps_its_default),
        cmocka_unit_test(errors_name_the_file_the_path_and_the_cause),
        cmocka_unit_test(a_long_path_keeps_its_end),
        cmocka_unit_test(a_document_loads_from_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
