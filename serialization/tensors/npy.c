/* Reads NumPy's npy files. One has a magic string, a version, the length of a header, the header as
 * a Python dict, and then the elements. */
#include "serialization/tensors/npy.h"

#include <string.h>

#include "serialization/json/scanner.h"
#include "serialization/utf8.h"
#include "values/value.h"

typedef struct npy_header {
    sheaf_dtype dtype;
    size_t item_size; /* in the file */
    bool big_endian, unicode, fortran_order;
    bool long_doubles; /* which are rounded to float64 */
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK];
    const char *items;
} npy_header;

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    LENGTH_OFFSET = MAGIC_SIZE + 2,
    CODE_POINT_SIZE = 4
};

bool sheaf_npy_recognize(const void *data, size_t size) {
    return size >= MAGIC_SIZE && !memcmp(data, magic, MAGIC_SIZE);
}

static sheaf_status scan_quoted(sheaf_scanner *scanner, sheaf_string *out) {
    int quote = sheaf_scanner_peek(scanner);
    const char *opening = scanner->text + scanner->offset, *closing = NULL;
    if (quote == '\'' || quote == '"')
        closing = memchr(opening + 1, quote, scanner->size - scanner->offset - 1);
    if (!closing)
        return sheaf_scanner_expected(scanner, "a string");
    *out = (sheaf_string){opening + 1, (size_t)(closing - opening) - 1};
    scanner->offset += out->size + 2;
    return SHEAF_OK;
}

static sheaf_status scan_size(sheaf_scanner *scanner, int64_t *out) {
    sheaf_number number;
    SHEAF_TRY(sheaf_scanner_number(scanner, &number));
    return sheaf_number_store(number, SHEAF_INT64, out);
}

static bool choose_dtype(char letter, npy_header *array) {
    static const struct {
        char letter;
        unsigned families;
    } kinds[] = {{'b', SHEAF_BOOLEANS},
                 {'i', SHEAF_SIGNED},
                 {'u', SHEAF_UNSIGNED},
                 {'f', SHEAF_HALVES | SHEAF_FLOATS},
                 {'c', SHEAF_COMPLEXES}};
    array->unicode = letter == 'U';
    if (letter == 'S' || letter == 'U') {
        array->dtype = SHEAF_STR;
        array->item_size *= array->unicode ? CODE_POINT_SIZE : 1;
        return true;
    }
    size_t parts = letter == 'c' ? 2 : 1;
    array->long_doubles = (letter == 'f' || letter == 'c') &&
                          sizeof(long double) > sizeof(double) &&
                          array->item_size == parts * sizeof(long double);
    if (array->long_doubles) {
        array->dtype = letter == 'c' ? SHEAF_COMPLEX128 : SHEAF_FLOAT64;
        return true;
    }
    /* float16 comes before bfloat16, which NumPy lacks. */
    for (size_t i = 0; i < SHEAF_COUNT(kinds); i++)
        for (array->dtype = 0; array->dtype < SHEAF_DTYPE_COUNT; array->dtype++)
            if (kinds[i].letter == letter && sheaf_dtype_in(array->dtype, kinds[i].families) &&
                sheaf_dtypes[array->dtype].size == array->item_size)
                return true;
    return false;
}

/* A byte order, a letter and a width, such as '<f4'. A date or a duration, such as '<M8[s]', is
 * the count of its units. */
static bool parse_descr(sheaf_string descr, npy_header *array) {
    static const char orders[] = {'<', '>', '|', '='};
    if (descr.size < 3 || descr.size > 12 || !memchr(orders, descr.bytes[0], sizeof orders))
        return false;
    array->big_endian = descr.bytes[0] == '>';
    bool is_time = descr.bytes[1] == 'M' || descr.bytes[1] == 'm';
    for (size_t i = 2; i < descr.size && !(is_time && descr.bytes[i] == '['); i++) {
        if (descr.bytes[i] < '0' || descr.bytes[i] > '9')
            return false;
        array->item_size = array->item_size * 10 + (size_t)(descr.bytes[i] - '0');
    }
    return choose_dtype((char)(is_time ? 'i' : descr.bytes[1]), array);
}

static sheaf_status scan_descr(sheaf_scanner *scanner, npy_header *array) {
    if (sheaf_scanner_peek(scanner) == '[')
        return sheaf_fail(
            SHEAF_INVALID,
            "structured arrays are not supported; save each field as an array of its own");
    sheaf_string descr = {0};
    SHEAF_TRY(scan_quoted(scanner, &descr));
    if (descr.size > 1 && descr.bytes[1] == 'O')
        return sheaf_fail(SHEAF_INVALID, "object arrays are pickles, and are not read; convert it "
                                         "first, as in x.astype(\"float32\") or x.astype(str)");
    if (!parse_descr(descr, array))
        return sheaf_fail(SHEAF_INVALID, "the dtype '%s' is not supported; convert it with astype",
                          sheaf_excerpt_of(descr.bytes, descr.size).text);
    return SHEAF_OK;
}

static sheaf_status scan_order(sheaf_scanner *scanner, npy_header *array) {
    array->fortran_order = sheaf_scanner_take_word(scanner, "True");
    if (array->fortran_order || sheaf_scanner_take_word(scanner, "False"))
        return SHEAF_OK;
    return sheaf_scanner_expected(scanner, "True or False");
}

/* Python allows a comma after the last item, and Python 2 an L after an integer. */
static sheaf_status scan_shape(sheaf_scanner *scanner, npy_header *array) {
    SHEAF_TRY(sheaf_scanner_expect(scanner, '('));
    do {
        if (sheaf_scanner_peek(scanner) == ')')
            break;
        if (array->rank == SHEAF_MAX_RANK)
            return sheaf_fail(SHEAF_INVALID, "the rank is above the limit of %d", SHEAF_MAX_RANK);
        SHEAF_TRY(scan_size(scanner, &array->sizes[array->rank++]));
        sheaf_scanner_take(scanner, 'L');
    } while (sheaf_scanner_take(scanner, ','));
    return sheaf_scanner_expect(scanner, ')');
}

static const struct {
    const char *key;
    sheaf_status (*scan)(sheaf_scanner *scanner, npy_header *array);
} entries[] = {{"descr", scan_descr}, {"fortran_order", scan_order}, {"shape", scan_shape}};

static sheaf_status scan_entry(sheaf_scanner *scanner, bool *seen, npy_header *array) {
    sheaf_string key = {0};
    SHEAF_TRY(scan_quoted(scanner, &key));
    SHEAF_TRY(sheaf_scanner_expect(scanner, ':'));
    sheaf_excerpt name = sheaf_excerpt_of(key.bytes, key.size);
    for (size_t i = 0; i < SHEAF_COUNT(entries); i++)
        if (!seen[i] && !strcmp(name.text, entries[i].key)) {
            seen[i] = true;
            return entries[i].scan(scanner, array);
        }
    return sheaf_fail(SHEAF_INVALID, "unexpected key '%s'", name.text);
}

static sheaf_status scan_header(sheaf_scanner *scanner, npy_header *array) {
    bool seen[SHEAF_COUNT(entries)] = {0};
    SHEAF_TRY(sheaf_scanner_expect(scanner, '{'));
    do {
        if (sheaf_scanner_peek(scanner) == '}')
            break;
        SHEAF_TRY(scan_entry(scanner, seen, array));
    } while (sheaf_scanner_take(scanner, ','));
    SHEAF_TRY(sheaf_scanner_expect(scanner, '}'));
    for (size_t i = 0; i < SHEAF_COUNT(entries); i++)
        if (!seen[i])
            return sheaf_fail(SHEAF_INVALID, "missing key '%s'", entries[i].key);
    if (sheaf_scanner_peek(scanner) != SHEAF_END_OF_TEXT)
        return sheaf_scanner_expected(scanner, "only padding after the dict");
    return SHEAF_OK;
}

/* Fills `array`, which starts with no rank and no item size. */
static sheaf_status read_header(const char *data, size_t size, npy_header *array) {
    if (!sheaf_npy_recognize(data, size))
        return sheaf_fail(SHEAF_INVALID, "not an npy file: it does not start with \\x93NUMPY");
    uint8_t version = size > MAGIC_SIZE ? (uint8_t)data[MAGIC_SIZE] : 1;
    if (version < 1 || version > 3)
        return sheaf_fail(SHEAF_INVALID, "npy version %d is not supported", version);
    size_t start = LENGTH_OFFSET + (version == 1 ? 2 : 4), length = 0;
    if (size >= start)
        memcpy(&length, data + LENGTH_OFFSET, start - LENGTH_OFFSET);
    if (size < start + length)
        return sheaf_fail(SHEAF_INVALID, "cut off in the npy header, after %zu bytes", size);
    sheaf_scanner scanner = {.text = data + start, .size = length};
    array->items = data + start + length;
    return sheaf_annotate(scan_header(&scanner, array), "npy header");
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensor files assume a little-endian host");

/* Checks the file's length against its header before allocating, so that its size bounds memory. */
static sheaf_status check_length(const npy_header *array, size_t length) {
    size_t count, wanted;
    SHEAF_TRY(sheaf_shape_count(array->dtype, array->rank, array->sizes, &count));
    if (count && !array->item_size)
        return sheaf_fail(SHEAF_INVALID, "strings of width zero are not supported");
    if (__builtin_mul_overflow(count, array->item_size, &wanted))
        wanted = SIZE_MAX;
    if (length == wanted)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%s: %s needs %zu bytes of data, found %zu",
                      length < wanted ? "cut off" : "too long",
                      sheaf_tensor_label(array->dtype, array->rank, array->sizes).text, wanted,
                      length);
}

/* The item in the file that is element `index` in row-major order. */
static const char *item_at(const npy_header *array, size_t index) {
    size_t position = array->fortran_order ? 0 : index;
    for (size_t axis = array->rank; array->fortran_order && axis--;) {
        size_t size = (size_t)array->sizes[axis];
        position = position * size + index % size;
        index /= size;
    }
    return array->items + position * array->item_size;
}

/* The bytes that a byte order applies to: a complex number is two such words. */
static size_t word_size(const npy_header *array) {
    return sheaf_dtypes[array->dtype].size /
           (sheaf_dtype_in(array->dtype, SHEAF_COMPLEXES) ? 2 : 1);
}

static void copy_numbers(const npy_header *array, sheaf_value *tensor) {
    char *elements = tensor->tensor.elements;
    size_t bytes = sheaf_tensor_bytes(tensor), size = array->item_size;
    size_t flip = array->big_endian ? word_size(array) - 1 : 0;
    if (!flip && !array->fortran_order)
        memcpy(elements, array->items, bytes);
    else
        for (size_t i = 0; i < tensor->tensor.count; i++) {
            const char *item = item_at(array, i);
            for (size_t byte = 0; byte < size; byte++)
                elements[i * size + byte] = item[byte ^ flip];
        }
    for (size_t i = 0; array->dtype == SHEAF_BOOL && i < bytes; i++)
        elements[i] = (char)(elements[i] != 0);
}

/* Like NumPy, this assumes that the file has this machine's kind of long double. */
static void round_long_doubles(const npy_header *array, sheaf_value *tensor) {
    size_t parts = array->item_size / sizeof(long double);
    double *elements = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count * parts; i++) {
        const char *stored = item_at(array, i / parts) + i % parts * sizeof(long double);
        char bytes[sizeof(long double)];
        long double number;
        for (size_t byte = 0; byte < sizeof bytes; byte++)
            bytes[byte] = stored[array->big_endian ? sizeof bytes - 1 - byte : byte];
        memcpy(&number, bytes, sizeof number);
        elements[i] = (double)number;
    }
}

/* Appends a string as UTF-8, without the NULs that pad it. False if it is not Unicode. */
static bool decode_string(const npy_header *array, const char *item, sheaf_text *text) {
    size_t size = array->item_size;
    while (size && !item[size - 1])
        size--;
    if (!array->unicode)
        sheaf_text_write(text, item, size);
    for (size_t at = 0; array->unicode && at < size; at += CODE_POINT_SIZE) {
        uint32_t stored;
        memcpy(&stored, item + at, sizeof stored);
        if (!sheaf_utf8_write(text, array->big_endian ? __builtin_bswap32(stored) : stored))
            return false;
    }
    return true;
}

static sheaf_status decode_strings(const npy_header *array, sheaf_value *tensor) {
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text text = {0};
    sheaf_string *strings = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count; i++) {
        size_t before = text.bytes.count;
        if (!decode_string(array, item_at(array, i), &text))
            return sheaf_fail(SHEAF_INVALID, "string %zu is not valid Unicode", i);
        strings[i].size = text.bytes.count - before;
    }
    if (text.exhausted)
        return sheaf_no_memory();
    sheaf_strings_locate(strings, tensor->tensor.count, text.bytes.items);
    return sheaf_tensor_own_strings(tensor);
}

static bool is_usable_in_place(const npy_header *array) {
    return array->dtype != SHEAF_STR && array->dtype != SHEAF_BOOL && !array->big_endian &&
           !array->long_doubles && !array->fortran_order &&
           (uintptr_t)array->items % word_size(array) == 0;
}

size_t sheaf_npy_declared_size(const void *data, size_t size) {
    npy_header array = {.items = data};
    size_t count = 0, total;
    sheaf_status status = read_header(data, size, &array);
    if (!status)
        status = sheaf_shape_count(array.dtype, array.rank, array.sizes, &count);
    bool is_known = !status && !__builtin_mul_overflow(count, array.item_size, &total) &&
                    !__builtin_add_overflow(total, array.items - (const char *)data, &total);
    sheaf_release(status);
    return is_known ? total : SIZE_MAX;
}

sheaf_status sheaf_npy_check_size(const void *data, size_t size, size_t total) {
    npy_header array = {.items = data};
    SHEAF_TRY(read_header(data, size, &array));
    return check_length(&array, total - (size_t)(array.items - (const char *)data));
}

sheaf_status sheaf_npy_read(const void *data, size_t size, const void *owner, sheaf_value **out) {
    npy_header array = {.items = data};
    SHEAF_TRY(read_header(data, size, &array));
    SHEAF_TRY(check_length(&array, size - (size_t)(array.items - (const char *)data)));
    if (owner && is_usable_in_place(&array))
        return sheaf_tensor_view(array.dtype, array.rank, array.sizes, array.items, owner, out);
    sheaf_value *tensor;
    SHEAF_TRY(sheaf_tensor_create(array.dtype, array.rank, array.sizes, &tensor));
    if (array.dtype == SHEAF_STR)
        return sheaf_value_finish(tensor, decode_strings(&array, tensor), out);
    (array.long_doubles ? round_long_doubles : copy_numbers)(&array, tensor);
    return sheaf_value_finish(tensor, SHEAF_OK, out);
}
