/* Types in TensorFlow Federated's notation. */
#include <string.h>

#include "values/decimal.h"
#include "values/type.h"

/* Prints in full to `text`, or else as much as fits to `label`, which needs no memory. */
typedef struct printer {
    sheaf_text *text;
    sheaf_type_label *label;
    size_t length;
    bool full;
} printer;

static void put(printer *printer, const char *string) {
    if (printer->text) {
        sheaf_text_put(printer->text, string);
        printer->full = printer->text->exhausted;
        return;
    }
    if (printer->full)
        return;
    printer->full = printer->length + strlen(string) + sizeof "..." > sizeof printer->label->text;
    const char *shown = printer->full ? "..." : string;
    memcpy(printer->label->text + printer->length, shown, strlen(shown) + 1);
    printer->length += strlen(shown);
}

static void print_tensor(printer *printer, sheaf_dtype dtype, size_t rank, const int64_t *sizes) {
    put(printer, sheaf_dtypes[dtype].name);
    for (size_t i = 0; i < rank; i++) {
        sheaf_number size = sheaf_number_of_integer(sizes[i]);
        sheaf_decimal decimal = sheaf_decimal_of_whole(size.negative, size.magnitude);
        put(printer, i ? "," : "[");
        put(printer, sizes[i] == SHEAF_ANY_SIZE ? "?" : decimal.text);
    }
    put(printer, rank ? "]" : "");
}

static void print_type(printer *printer, const sheaf_type *type);

static void print_struct(printer *printer, const sheaf_type *type) {
    put(printer, "<");
    for (size_t i = 0; i < type->fields.count && !printer->full; i++) {
        const char *name = sheaf_names_at(type->fields.names, i);
        put(printer, i ? "," : "");
        if (name) {
            put(printer, name);
            put(printer, "=");
        }
        print_type(printer, type->fields.types[i]);
    }
    put(printer, ">");
}

static void print_between(printer *printer, const char *before, const sheaf_type *type,
                          const char *after) {
    put(printer, before);
    if (type)
        print_type(printer, type);
    put(printer, after);
}

static void print_type(printer *printer, const sheaf_type *type) {
    static const char *const around[][2] = {
        [SHEAF_AT_SERVER] = {"", "@SERVER"},
        [SHEAF_AT_CLIENTS] = {"{", "}@CLIENTS"},
        [SHEAF_AT_ALL_CLIENTS] = {"", "@CLIENTS"},
    };
    if (printer->full)
        return;
    if (type->kind == SHEAF_TENSOR) {
        print_tensor(printer, type->tensor.dtype, type->tensor.rank, type->tensor.sizes);
    } else if (type->kind == SHEAF_STRUCT) {
        print_struct(printer, type);
    } else if (type->kind == SHEAF_SEQUENCE) {
        print_between(printer, "", type->element, "*");
    } else if (type->kind == SHEAF_FUNCTION) {
        print_between(printer, "(", type->function.parameter, " -> ");
        print_between(printer, "", type->function.result, ")");
    } else {
        const char *const *marks = around[type->federated.placement];
        print_between(printer, marks[0], type->federated.member, marks[1]);
    }
}

void sheaf_type_write(sheaf_text *text, const sheaf_type *type) {
    print_type(&(printer){.text = text}, type);
}

sheaf_status sheaf_type_to_text(const sheaf_type *type, char **out) {
    sheaf_text text = {0};
    sheaf_type_write(&text, type);
    return sheaf_text_finish(&text, out);
}

sheaf_type_label sheaf_label(const sheaf_type *type) {
    sheaf_type_label label = {"nothing"};
    if (type)
        print_type(&(printer){.label = &label}, type);
    return label;
}

sheaf_type_label sheaf_tensor_label(sheaf_dtype dtype, size_t rank, const int64_t *sizes) {
    sheaf_type_label label;
    print_tensor(&(printer){.label = &label}, dtype, rank, sizes);
    return label;
}
