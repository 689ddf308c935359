#include "datasets/formats/number_buffer.h"

#include <math.h>

#include "datasets/formats/tensor_rows.h"

static sheaf_dtype dtype_of(const sheaf_numbers *numbers) {
    return numbers->precision == SHEAF_SINGLE ? SHEAF_FLOAT32 : SHEAF_FLOAT64;
}

sheaf_status sheaf_numbers_grow(sheaf_numbers *numbers, size_t more) {
    size_t wanted = numbers->count + more, capacity = numbers->capacity;
    if (!sheaf_vector_grow(&numbers->nearest, &capacity, wanted,
                           sheaf_dtypes[dtype_of(numbers)].size))
        return sheaf_no_memory();
    if (numbers->precision == SHEAF_EXACT) {
        float *grown = sheaf_reallocate(numbers->remainders, capacity, sizeof *grown);
        if (!grown)
            return sheaf_no_memory();
        numbers->remainders = grown;
    }
    numbers->capacity = capacity;
    return SHEAF_OK;
}

static float remainder_of(const sheaf_number *number) {
    double size = fabs(number->real);
    if (!number->exact)
        return size == floor(size) && size < 0x1p64 ? 0.5F : 0;
    float beyond = size < 0x1p53 ? 0 : (float)((__int128)number->magnitude - (__int128)size);
    return number->negative ? -beyond : beyond;
}

bool sheaf_numbers_set(sheaf_numbers *numbers, size_t index, const sheaf_number *number) {
    sheaf_numbers_set_real(numbers, index,
                           numbers->precision == SHEAF_SINGLE ? number->single : number->real);
    if (numbers->precision != SHEAF_EXACT)
        return !isinf(number->single);
    numbers->remainders[index] = remainder_of(number);
    return true;
}

sheaf_status sheaf_numbers_push(sheaf_numbers *numbers, const sheaf_number *number) {
    SHEAF_TRY(sheaf_numbers_reserve(numbers, 1));
    if (!sheaf_numbers_set(numbers, numbers->count++, number))
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID, "%g is too large for float32", number->real),
            "a number is too large for float32");
    return SHEAF_OK;
}

sheaf_status sheaf_numbers_finish(sheaf_numbers *numbers, size_t rows, size_t columns,
                                  sheaf_value **nearest, sheaf_value **remainders) {
    numbers->count = numbers->capacity = 0;
    SHEAF_TRY(sheaf_tensor_adopt(dtype_of(numbers), rows, columns, &numbers->nearest, nearest));
    if (numbers->precision != SHEAF_EXACT)
        return SHEAF_OK;
    return sheaf_tensor_adopt(SHEAF_FLOAT32, rows, columns, &numbers->remainders, remainders);
}

void sheaf_numbers_clear(sheaf_numbers *numbers) {
    sheaf_free(numbers->nearest);
    sheaf_free(numbers->remainders);
    *numbers = (sheaf_numbers){.precision = numbers->precision};
}

static sheaf_number with_remainder(double real, float remainder) {
    sheaf_number number = sheaf_number_of_real(real);
    number.exact = number.exact && remainder != 0.5F;
    if (remainder != 0 && remainder != 0.5F) {
        __int128 whole = (__int128)real + (int)remainder;
        number.exact = true;
        number.magnitude = (uint64_t)(whole < 0 ? -whole : whole);
    }
    number.written_whole = number.exact;
    return number;
}

sheaf_number sheaf_number_at(const sheaf_value *tensor, const sheaf_value *remainders,
                             size_t index) {
    sheaf_dtype dtype = tensor->tensor.dtype;
    double real = sheaf_real_at(dtype, tensor->tensor.elements, index);
    if (remainders)
        return with_remainder(real, ((const float *)remainders->tensor.elements)[index]);
    if (sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES))
        return sheaf_number_of_real(real);
    int64_t bits = sheaf_integer_at(dtype, tensor->tensor.elements, index);
    if (dtype != SHEAF_UINT64)
        return sheaf_number_of_integer(bits);
    return (sheaf_number){.written_whole = true,
                          .exact = true,
                          .magnitude = (uint64_t)bits,
                          .real = real,
                          .single = (float)real};
}
