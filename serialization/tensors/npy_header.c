#include "serialization/tensors/npy_header.h"

#include <string.h>

#include "serialization/json/scanner.h"
#include "serialization/tensors/npy.h"
#include "serialization/utf8.h"

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    LENGTH_OFFSET = MAGIC_SIZE + 2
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

static bool choose_dtype(char letter, sheaf_npy_header *array) {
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
        array->item_size *= array->unicode ? SHEAF_NPY_CODE_POINT_SIZE : 1;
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
static bool parse_descr(sheaf_string descr, sheaf_npy_header *array) {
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

static sheaf_status scan_descr(sheaf_scanner *scanner, sheaf_npy_header *array) {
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

static sheaf_status scan_order(sheaf_scanner *scanner, sheaf_npy_header *array) {
    array->fortran_order = sheaf_scanner_take_word(scanner, "True");
    if (array->fortran_order || sheaf_scanner_take_word(scanner, "False"))
        return SHEAF_OK;
    return sheaf_scanner_expected(scanner, "True or False");
}

/* Python allows a comma after the last item, and Python 2 an L after an integer. */
static sheaf_status scan_shape(sheaf_scanner *scanner, sheaf_npy_header *array) {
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
    sheaf_status (*scan)(sheaf_scanner *scanner, sheaf_npy_header *array);
} entries[] = {{"descr", scan_descr}, {"fortran_order", scan_order}, {"shape", scan_shape}};

static sheaf_status scan_entry(sheaf_scanner *scanner, bool *seen, sheaf_npy_header *array) {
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

static sheaf_status scan_header(sheaf_scanner *scanner, sheaf_npy_header *array) {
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

sheaf_status sheaf_npy_read_header(const char *data, size_t size, sheaf_npy_header *array) {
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
