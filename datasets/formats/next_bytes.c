/* The inputs and the labels are two views of the file's bytes, one byte apart. */
#include "datasets/formats/next_bytes.h"

#include "values/value.h"

sheaf_status sheaf_next_bytes_read(sheaf_location location, size_t length, sheaf_value **x,
                                   sheaf_value **y) {
    SHEAF_SCOPED sheaf_input *input = NULL;
    SHEAF_SCOPED sheaf_bytes *text = NULL;
    SHEAF_TRY(sheaf_input_open(location, &input));
    SHEAF_TRY(sheaf_input_rest(input, INT32_MAX, &text));
    if (text->size > INT32_MAX)
        return sheaf_fail(SHEAF_INVALID, "it is beyond the limit of 2 GiB; split it into a folder");
    size_t rows = text->size ? (text->size - 1) / length : 0;
    const int64_t sizes[] = {(int64_t)rows, (int64_t)length};
    SHEAF_TRY(sheaf_tensor_view(SHEAF_UINT8, 2, sizes, text->data, text, x));
    return sheaf_tensor_view(SHEAF_UINT8, 2, sizes, text->data + (rows > 0), text, y);
}
