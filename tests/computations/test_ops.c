/* Each op's type rule, results and failures, as a user writes them. */
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "computations/op.h"
#include "sheaf/json.h"
#include "sheaf/notation.h"
#include "tests/support/evaluate.h"
#include "tests/support/values.h"

static const char prelude[] =
    "let m = [[1, 2, 3], [4, 5, 6]], v = [1.5, -2.5], none = zeros(float32[0,2]),"
    " cube = reshape(arange(12), [2, 3, 2]), words = [\"pear\", \"\", \"pea\"], nan = 0.0 / 0.0,"
    " image = reshape(cast(arange(9), float32), [1, 3, 3, 1]), flush = [0, 0, 0, 0],"
    " taps = reshape([1.0, 2.0, 3.0, 4.0], [2, 2, 1, 1]), four = reshape(taps, [1, 2, 2, 1]),"
    " top = const(uint64, 18446744073709551615), bottom = const(int64, -9223372036854775808) in ";

static const struct {
    const char *program, *type, *json;
} results[] = {
    {"add([[1], [2]], [10, 20])", "int32[2,2]", "[[11, 21], [12, 22]]"},
    {"subtract(none, v)", "float32[0,2]", "[]"},
    {"multiply(top, top)", "uint64", "1"},
    {"divide(v, 2)", "float32[2]", "[0.75, -1.25]"},
    {"divide_or_zero(v, [0.0, 5.0])", "float32[2]", "[0, -0.5]"},
    {"floor_divide([7, -7, 7], [2, 2, 0])", "int32[3]", "[3, -4, 0]"},
    {"remainder([7, -7, 7], [2, 2, -2])", "int32[3]", "[1, 1, -1]"},
    {"power([2, -3], 3)", "int32[2]", "[8, -27]"},
    {"maximum(v, 0)", "float32[2]", "[1.5, 0]"},
    {"minimum([true, false], true)", "bool[2]", "[true, false]"},
    {"clip(m, 2, [5, 4, 3])", "int32[2,3]", "[[2, 2, 3], [4, 4, 3]]"},
    {"relu(v)", "float32[2]", "[1.5, 0]"},
    {"relu_gradient([3.0, 4.0], v)", "float32[2]", "[3, 0]"},
    {"stack(negative(v), abs(v), sign(v), square(v), 0)", "float32[4,2]",
     "[[-1.5, 2.5], [1.5, 2.5], [1, -1], [2.25, 6.25]]"},
    {"stack(floor(v), ceil(v), round(v), 1)", "float32[2,3]", "[[1, 2, 2], [-3, -2, -2]]"},
    {"round(100 * stack(sqrt(2.0), exp(2.0), log(2.0), log1p(2.0), 0))", "float32[4]",
     "[141, 739, 69, 110]"},
    {"round(100 * stack(tanh(2.0), sigmoid(2.0), sin(2.0), cos(2.0), 0))", "float32[4]",
     "[96, 88, 91, -42]"},
    {"stack(less([1, 2], 2), less_equal([2, 3], 2), 0)", "bool[2,2]",
     "[[true, false], [true, false]]"},
    {"stack(greater([2, 3], 2), greater_equal([1, 2], 2), 0)", "bool[2,2]",
     "[[false, true], [false, true]]"},
    {"equal(words, \"pea\")", "bool[3]", "[false, false, true]"},
    {"not_equal(nan, nan)", "bool", "true"},
    {"isfinite([1.0, 0.0] / [1.0, 0.0])", "bool[2]", "[true, false]"},
    {"isnan([1.0, 0.0] / 0.0)", "bool[2]", "[false, true]"},
    {"stack(logical_and(true, false), logical_or(true, false), logical_not(true), 0)", "bool[3]",
     "[false, true, false]"},
    {"where([[true], [false]], \"a\", [\"b\", \"c\"])", "str[2,2]",
     "[[\"a\", \"a\"], [\"b\", \"c\"]]"},
    {"zeros_like(<a=v, b=words, c=true>)", "<a=float32[2],b=str[3],c=bool>",
     "[[0, 0], [\"\", \"\", \"\"], false]"},
    {"ones_like(<top, [false], cast(v, float16)>)", "<uint64,bool[1],float16[2]>",
     "[1, [true], [1, 1]]"},

    {"cast(v, int8)", "int8[2]", "[1, -2]"},
    {"broadcast_to([[\"a\"]], [1, 2, 1])", "str[1,2,1]", "[[[\"a\"], [\"a\"]]]"},
    {"broadcast_like(v, none)", "float32[0,2]", "[]"},
    {"reshape(m, [-1, 2])", "int32[3,2]", "[[1, 2], [3, 4], [5, 6]]"},
    {"reshape(none, -1)", "float32[0]", "[]"},
    {"reshape([7], zeros(int32[0]))", "int32", "7"},
    {"reshape_like(arange(6), m)", "int32[2,3]", "[[0, 1, 2], [3, 4, 5]]"},
    {"expand_dims(v, [-1, 0])", "float32[1,2,1]", "[[[1.5], [-2.5]]]"},
    {"squeeze([[[1], [2]]], [0, 2])", "int32[2]", "[1, 2]"},
    {"same_shape(stop_gradient(v), [true, true])", "float32[2]", "[1.5, -2.5]"},
    {"lookup([4, 5, 4], [1, 2, 1], [4, 6], 0)", "int32[2]", "[1, 0]"},
    {"ensure_shape(m, [-1, 3])", "int32[2,3]", "[[1, 2, 3], [4, 5, 6]]"},
    {"broadcast_like(7, blank(gather(m, 0) - [0, 0, 2]))", "int32[?,?,?]", "[[[7], [7]]]"},
    {"stack(size(cube), size(cube, -2), size(cube, [0, 2]), size(1), 0)", "int32[4]",
     "[12, 3, 4, 1]"},
    {"<nbytes(m), nbytes(words), nbytes(none)>", "<int64,int64,int64>", "[24, 7, 0]"},
    {"<shape(none), shape(1)>", "<int32[2],int32[0]>", "[[0, 2], []]"},

    {"<sum(m), sum(7), sum(cube, [0, -1])>", "<int32,int32,int32[3]>", "[21, 7, [14, 22, 30]]"},
    {"sum(reshape(arange(32), [2, 2, 2, 2, 2]), [0, 2, 4])", "int32[2,2]",
     "[[84, 100], [148, 164]]"},
    {"sum(reshape(m, [2, 1, 3]), [0, 2])", "int32[1]", "[21]"},
    {"sum(v, zeros(int32[0]))", "float32[2]", "[1.5, -2.5]"},
    {"<sum(none, 0), prod(none, 0), prod(m, 1)>", "<float32[2],float32[2],int32[2]>",
     "[[0, 0], [1, 1], [6, 120]]"},
    {"<mean(v), mean(none, 0)>", "<float32,float32[2]>", "[-0.5, [\"NaN\", \"NaN\"]]"},
    {"<max(cube, [0, 2]), min(m, 0), max(none, 1)>", "<int32[3],int32[3],float32[0]>",
     "[[7, 9, 11], [1, 2, 3], []]"},
    {"<all(less(m, 5), 1), any(less(m, 3), 0), all(isnan(none))>", "<bool[2],bool[3],bool>",
     "[[true, false], [true, true, false], true]"},
    {"<argmax(m), argmax([[3, 3], [1, 2]], 1), argmin(stack(1.0, nan, nan, 0))>",
     "<int32,int32[2],int32>", "[5, [0, 1], 1]"},
    {"argmax([[5], [6]], 1)", "int32[2]", "[0, 0]"},
    {"sum_like(cube, [[0], [0], [0]])", "int32[3,1]", "[[14], [22], [30]]"},
    {"<sum_like(none, v), sum_like(v, v)>", "<float32[2],float32[2]>", "[[0, 0], [1.5, -2.5]]"},
    {"<cumsum(m), cumsum(m, 0)>", "<int32[6],int32[2,3]>",
     "[[1, 3, 6, 10, 15, 21], [[1, 2, 3], [5, 7, 9]]]"},
    {"<cumsum(m, -1), cumsum(none, 1)>", "<int32[2,3],float32[0,2]>",
     "[[[1, 3, 6], [4, 9, 15]], []]"},

    {"<matmul(v, v), matmul([1, 2], m), matmul(m, [1, 0, 2])>", "<float32,int32[3],int32[2]>",
     "[8.5, [9, 12, 15], [7, 16]]"},
    {"matmul(m, cube)", "int32[2,2,2]", "[[[16, 22], [34, 49]], [[52, 58], [124, 139]]]"},
    {"<matmul(cube, [1, 10]), matmul([1, 1, 1], cube)>", "<int32[2,3],int32[2,2]>",
     "[[[10, 32, 54], [76, 98, 120]], [[6, 9], [24, 27]]]"},
    {"matmul(reshape([1, 2], [2, 1, 1, 1]), reshape([3, 5, 7], [3, 1, 1]))", "int32[2,3,1,1]",
     "[[[[3]], [[5]], [[7]]], [[[6]], [[10]], [[14]]]]"},
    {"matmul(zeros(int8[2,1,0]), zeros(int8[2,0,1]))", "int8[2,1,1]", "[[[0]], [[0]]]"},
    {"matmul_transpose_a(none, none)", "float32[2,2]", "[[0, 0], [0, 0]]"},
    {"matmul_transpose_a(cube, [[1], [0], [1]])", "int32[2,2,1]", "[[[4], [6]], [[16], [18]]]"},
    {"matmul_transpose_b(m, [[1, 0, 1]])", "int32[2,1]", "[[4], [10]]"},
    {"squeeze(conv2d(image, taps, [1, 1], flush), [0, 3])", "float32[2,2]", "[[27, 37], [57, 67]]"},
    {"squeeze(conv2d(image, taps, [2, 2], [1, 0, 1, 0]), [0, 3])", "float32[2,2]",
     "[[0, 11], [30, 67]]"},
    {"conv2d(image, taps, [1, 1], flush, [2, 2])", "float32[1,1,1,1]", "[[[[54]]]]"},
    {"conv2d(reshape(v, [1, 1, 1, 2]), reshape(taps, [1, 1, 2, 2]), [1, 1], [0, 0, 0, 1])",
     "float32[1,1,2,2]", "[[[[-6, -7], [0, 0]]]]"},
    {"conv2d(zeros(float32[1,1,1,0]), zeros(float32[1,1,0,1]), [1, 1], flush)", "float32[1,1,1,1]",
     "[[[[0]]]]"},
    {"conv2d(reshape([1.0, 2.0, 3.0, 4.0], [1, 1, 1, 4]), "
     "reshape([1.0, 10.0, 100.0, 1000.0], [1, 1, 2, 2]), [1, 1], flush)",
     "float32[1,1,1,2]", "[[[[201, 4030]]]]"},
    {"conv2d(reshape([1.0, 2.0], [1, 1, 1, 2]), reshape([1.0, 3.0, 5.0, 7.0], [1, 1, 1, 4]), "
     "[1, 1], flush)",
     "float32[1,1,1,4]", "[[[[1, 3, 10, 14]]]]"},
    {"conv1d([[[1.0], [2.0], [3.0], [4.0]]], [[[1.0]], [[10.0]]], 2, [1, 0], [2])",
     "float32[1,2,1]", "[[[20], [42]]]"},
    {"squeeze(conv2d_transpose(reshape([1.0, 2.0], [1, 1, 2, 1]), "
     "reshape([1.0, 10.0, 100.0], [1, 3, 1, 1]), [1, 2], [0, 0, 1, -1]), [0, 1, 3])",
     "float32[5]", "[10, 102, 20, 200, 0]"},
    {"conv2d_transpose(reshape([1.0, 2.0], [1, 1, 1, 2]), "
     "reshape([1.0, 3.0, 5.0, 7.0], [1, 1, 2, 2]), [1, 1], flush, [1, 1], 2)",
     "float32[1,1,1,4]", "[[[[1, 5, 6, 14]]]]"},
    {"squeeze(conv2d_input_gradient(four, taps, image, [1, 1], flush), [0, 3])", "float32[3,3]",
     "[[1, 4, 4], [6, 20, 16], [9, 24, 16]]"},
    {"squeeze(conv2d_kernel_gradient(image, four, taps, [1, 1], flush), [2, 3])", "float32[2,2]",
     "[[27, 37], [57, 67]]"},
    {"squeeze(max_pool2d(-1 - image, [2, 2], [2, 2], [0, 1, 0, 1]), [0, 3])", "float32[2,2]",
     "[[-1, -3], [-7, -9]]"},
    {"isnan(max_pool2d(sqrt(abs(image - 4) - 1), [3, 3], [1, 1], flush))", "bool[1,1,1,1]",
     "[[[[true]]]]"},
    {"squeeze(max_pool2d_select(image, minimum(image, 4), [2, 2], [1, 1], flush), [0, 3])",
     "float32[2,2]", "[[4, 4], [4, 4]]"},
    {"squeeze(max_pool2d_gradient(four, minimum(image, 3), [2, 2], [1, 1], flush), [0, 3])",
     "float32[3,3]", "[[0, 0, 0], [4, 6, 0], [0, 0, 0]]"},
    {"squeeze(average_pool2d(image, [2, 2], [2, 2], [0, 1, 0, 1]), [0, 3])", "float32[2,2]",
     "[[2, 3.5], [6.5, 8]]"},
    {"squeeze(average_pool2d_gradient(four, image, [2, 2], [2, 2], [0, 1, 0, 1]), [0, 3])",
     "float32[3,3]", "[[0.25, 0.25, 1], [0.25, 0.25, 1], [1.5, 1.5, 4]]"},
    {"softmax([[1000.0, 1000.0], [0.0, -1000.0]])", "float32[2,2]", "[[0.5, 0.5], [1, 0]]"},
    {"<log_softmax([2000.0, 1000.0]), log_softmax(none)>", "<float32[2],float32[0,2]>",
     "[[0, -1000], []]"},
    {"let x = [[[0.0]], [[0.0]]], y = [[[2.0]], [[4.0]]] in <attention(x, x, y),"
     " attention(x, x, y, true, true), attention(x, x, y, [false, true], true),"
     " attention(x, x, y, [-1e9, 0.0]), attention(x, x, y, false, false, 1, -1e9)>",
     "<float32[2,1,1],float32[2,1,1],float32[2,1,1],float32[2,1,1],float32[2,1,1]>",
     "[[[[3]], [[3]]], [[[2]], [[3]]], [[[0]], [[4]]], [[[4]], [[4]]], [[[3]], [[3]]]]"},
    {"attention([[[1.0]]], zeros(float32[0,1,1]), zeros(float32[0,1,2]))", "float32[1,1,2]",
     "[[[0, 0]]]"},
    {"attention_gradient([[[2.0]]], [[[1.0]]], [[[0.0]], [[0.0]]], [[[2.0]], [[4.0]]])",
     "float32[5]", "[0, -1, 1, 1, 1]"},
    {"round(1000 * stack(expm1(1e-9) * 1e9, atan2(1.0, -1.0), 0))", "float32[2]", "[1000, 2356]"},
    {"stack(bitwise_and(12, -6), bitwise_or(12, 10), bitwise_xor(12, 10), 0)", "int32[3]",
     "[8, 14, 6]"},
    {"left_shift(3, [1, 31, 32, -1])", "int32[4]", "[6, -2147483648, 0, 0]"},
    {"right_shift(-8, [1, 32, -1])", "int32[3]", "[-4, -1, -1]"},
    {"right_shift(const(uint32, 4294967295), const(uint32[3], [1, 31, 32]))", "uint32[3]",
     "[2147483647, 1, 0]"},
    {"<bitcast(1.0, 0), bitcast(258, zeros(uint8)), bitcast(const(int16[2], [1, 1]), 0)>",
     "<int32,uint8[4],int32>", "[1065353216, [2, 1, 0, 0], 65537]"},
    {"round(1000 * stack(erf(0.5), erf(-2.0), gelu(-1.0), gelu_tanh(3.0), 0))", "float32[4]",
     "[520, -995, -159, 2996]"},
    {"round(1000 * stack(gelu_gradient(2.0, 1.0), gelu_tanh_gradient(2.0, -2.0), 0))", "float32[2]",
     "[2167, -172]"},
    {"<normalize([[1.0, 5.0]], 1, 12.0, true), normalize(none, 0, 1.0, false)>",
     "<float32[1,2],float32[0,2]>", "[[[-0.5, 0.5]], []]"},
    {"normalize_gradient([1.0, 0.0], [2.0, 2.0], 0, 0.0, false)", "float32[2]", "[0.25, -0.25]"},
    {"layer_norm([1.0, 5.0], [2.0, 3.0], 1, 0)", "float32[2]", "[-1, 4]"},
    {"rms_norm([2.0, -2.0], 3, 0)", "float32[2]", "[3, -3]"},
    {"group_norm([[1.0, 3.0, 8.0, 4.0]], 2, 1, 0, 0)", "float32[1,4]", "[[-1, 1, 1, -1]]"},
    {"broadcast_from(7, zeros(bool[2,3]), const(int64[6], [0, 1, 1, 3, 2, 4]))", "int32[1,3]",
     "[[7, 7, 7]]"},
    {"log_softmax_gradient([1.0, 2.0], [0.0, -1000.0])", "float32[2]", "[-2, 2]"},

    {"<transpose(m), transpose(7), transpose(none)>", "<int32[3,2],int32,float32[2,0]>",
     "[[[1, 4], [2, 5], [3, 6]], 7, [[], []]]"},
    {"transpose(cube, [1, 0, -1])", "int32[3,2,2]",
     "[[[0, 1], [6, 7]], [[2, 3], [8, 9]], [[4, 5], [10, 11]]]"},
    {"transpose(cube, [2, 0, 1])", "int32[2,2,3]",
     "[[[0, 2, 4], [6, 8, 10]], [[1, 3, 5], [7, 9, 11]]]"},
    {"<flip(m), flip(m, 0)>", "<int32[2,3],int32[2,3]>",
     "[[[6, 5, 4], [3, 2, 1]], [[4, 5, 6], [1, 2, 3]]]"},
    {"concatenate(m, zeros(int32[2,0]), [[7], [8]], -1)", "int32[2,4]",
     "[[1, 2, 3, 7], [4, 5, 6, 8]]"},
    {"concatenate([\"x\"], flip(words), 0)", "str[4]", "[\"x\", \"pea\", \"\", \"pear\"]"},
    {"<slice(m, [0, 1], [-1, 1]), slice(v, 2, -1)>", "<int32[2,1],float32[0]>", "[[[2], [5]], []]"},
    {"slice(m, shape([[0]]), [1, 2])", "int32[1,2]", "[[5, 6]]"},
    {"<slice(m, [1, 0], [-1, -1], [-1, 2]), slice(words, 2, 2, -2)>", "<int32[2,2],str[2]>",
     "[[[4, 6], [1, 3]], [\"pea\", \"pear\"]]"},
    {"<slice(v, -1, -1, -1), slice(v, 1, -1, top), slice(v, 1, -1, bottom)>",
     "<float32[0],float32[1],float32[1]>", "[[], [-2.5], [-2.5]]"},
    {"pad_like(v, 2, words, -size(v))", "float32[3]", "[-2.5, 0, 1.5]"},
    {"top_k(stack(1.0, nan, 3.0, 1.0, 0), 3)", "<values=float32[3],indices=int32[3]>",
     "[[\"NaN\", 3, 1], [1, 2, 0]]"},
    {"top_k(m, size(m, 0) - 1, 0)", "<values=int32[?,3],indices=int32[?,3]>",
     "[[[4, 5, 6]], [[1, 1, 1]]]"},
    {"<argtop_k([false, true, false]), argtop_k(m, 0)>", "<int32[3],int32[2,0]>",
     "[[1, 0, 2], [[], []]]"},
    {"<arange(size(m, 1)), arange(cast(sum(m) - 19, uint8)), arange_like(m, 0)>",
     "<int32[3],uint8[?],int64[2]>", "[[0, 1, 2], [0, 1], [0, 1]]"},
    {"slice_like(words, [1], v)", "str[2]", "[\"\", \"pea\"]"},
    {"pad([[1, 2]], [[1, 0], [0, 1]])", "int32[2,3]", "[[0, 0, 0], [1, 2, 0]]"},
    {"<pad([\"a\"], 1), pad([true], [0, 1])>", "<str[3],bool[2]>",
     "[[\"\", \"a\", \"\"], [true, false]]"},
    {"pad_like([[9]], [1, 1], m)", "int32[2,3]", "[[0, 0, 0], [0, 9, 0]]"},
    {"sort(stack(nan, 1.0, -nan, -1.0 / 0.0, -3.0, 0))", "float32[5]",
     "[\"-Infinity\", -3, 1, \"NaN\", \"NaN\"]"},
    {"<sort(words), sort([true, false])>", "<str[3],bool[2]>",
     "[[\"\", \"pea\", \"pear\"], [false, true]]"},
    {"<argsort([0.0, -0.0, -1.0]), argsort(stack(top, top - top, 0))>", "<int32[3],int32[2]>",
     "[[2, 0, 1], [1, 0]]"},
    {"argsort(remainder(arange(30), 2) - 1)", "int32[30]",
     "[0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, "
     "21, 23, 25, 27, 29]"},
    {"lookup(words, [1, 2, 3], [[\"pea\"], [\"pe\"]], -1)", "int32[2,1]", "[[3], [-1]]"},
    {"lookup([7, -1], [\"a\", \"b\"], [-1, 0, 7], \"?\")", "str[3]", "[\"b\", \"?\", \"a\"]"},
    {"lookup(zeros(int32[0]), zeros(bool[0]), 1, true)", "bool", "true"},
    {"sum(lookup(arange(50000) * 4096, arange(50000), arange(100000) * 2048, 0))", "int32",
     "1249975000"},
    {"sort_by(m, [[1, 0, 1], [0, 1, 1]], 0)", "int32[2,3]", "[[4, 2, 3], [1, 5, 6]]"},

    {"<gather(words, 2), gather(m, [[2], [0]], -1)>", "<str,int32[2,2,1]>",
     "[\"pea\", [[[3], [1]], [[6], [4]]]]"},
    {"gather(m, zeros(uint8[0]))", "int32[0,3]", "[]"},
    {"scatter_add(m, [2, 2], [[10, 20], [30, 40]], 1)", "int32[2,3]", "[[1, 2, 33], [4, 5, 76]]"},
    {"<pick(m, cast([2, 0], uint8)), pick(words, 0)>", "<int32[2],str>", "[[3, 4], \"pear\"]"},
    {"unpick(v, [2, 0], m)", "float32[2,3]", "[[0, 0, 1.5], [-2.5, 0, 0]]"},
    {"one_hot([1, 2, -1], 2)", "float32[3,2]", "[[0, 1], [0, 0], [0, 0]]"},
    {"bincount([[0, 2], [2, 2]], 4)", "int32[4]", "[1, 0, 3, 0]"},
    {"<arange(0), arange(const(uint16, 3))>", "<int32[0],uint16[3]>", "[[], [0, 1, 2]]"},

    {"let x = random_uniform(1, 9999) in <round(10 * mean(x)), less(max(x), 1), less(min(x), 0)>",
     "<float32,bool,bool>", "[5, true, false]"},
    {"let x = random_normal(1, [99, 101]) in round(10 * abs(<mean(x), mean(square(x))>))",
     "<float32,float32>", "[0, 10]"},
    {"all(equal(random_uniform_like(top, v), random_uniform(-1, [2])))", "bool", "true"},
    {"all(equal(cast(random_normal_like(3, zeros(float64[3])), float32), random_normal(3, 3)))",
     "bool", "true"},
    {"any(equal(random_uniform(1, 99), random_uniform(random_split(1, 0), 99)))", "bool", "false"},
    {"split_count([\" a  b\", \"\"], \" \", true, -1)", "int64[2]", "[2, 0]"},
    {"split_count([\" a  b\", \"\"], \" \", false, -1)", "int64[2]", "[4, 1]"},
    {"split_like([\"a--b,c,d\", \"e\"], [\",\", \"--\"], false, 2, arange(4))", "str[4]",
     "[\"a\", \"b\", \"c,d\", \"e\"]"},
    {"split_like(\"ab\", zeros(str[0]), false, -1, arange(2))", "str[2]", "[\"a\", \"b\"]"},
    {"round(5 * orthonormalize([[3.0, 1.0, 9.0], [4.0, 2.0, 9.0]]))", "float32[2,2]",
     "[[-3, -4], [-4, 3]]"},
    /* The known answers of Random123, for all bits clear and all bits set. */
    {"philox(zeros(uint64), zeros(uint64[2]), arange(4))", "uint32[4]",
     "[1713891541, 3781805453, 3159862348, 2600524760]"},
    {"philox(top, stack(top - 1, top, 0), [7, 4])", "uint32[2]", "[1834242557, 1083123565]"},
    {"round(cast(bincount(random_integers(5, 9000, const(int8, 3)), 3), float32) / 300)",
     "float32[3]", "[10, 10, 10]"},
    /* RFC 8439's key stream for zeros starts 76 b8 e0 ad a0 f1 3d 90. */
    {"secret_uniform_like(zeros(uint8[32]), 0.0) * 16777216", "float32", "9453041"},
    {"let x = secret_normal_like(zeros(uint8[32]), zeros(float32[99,101])) in "
     "round(10 * abs(<mean(x), mean(square(x))>))",
     "<float32,float32>", "[0, 10]"},
    {"let key = zeros(uint8[32]) in all(equal(secret_split(key, 0), secret_split(key, 1)))", "bool",
     "false"},

    {"require(words, less(none, 0), \"never\")", "str[3]", "[\"pear\", \"\", \"pea\"]"},
    {"prevent_gradient(v, \"x\")", "float32[2]", "[1.5, -2.5]"},
    {"require_shape(v, [true, true], \"x\")", "float32[2]", "[1.5, -2.5]"},
    {"require_between([0, 7], bottom, top, \"key\")", "int32[2]", "[0, 7]"},
    {"<require_bits([0, 7], [0, 3], \"x\"), require_bits(top, 64, \"x\")>", "<int32[2],uint64>",
     "[[0, 7], 18446744073709551615]"},
    {"<to_limbs(-1), to_limbs(const(uint16, 65535))>", "<int64[2],int64[1]>",
     "[[4194303, -1], [65535]]"},
    {"<from_limbs(to_limbs(top), top), from_limbs(to_limbs(bottom), bottom)>", "<uint64,int64>",
     "[18446744073709551615, -9223372036854775808]"},
    {"add_weights(add_weights(const(float64, 1)), const(float64, -2))", "float64[3]",
     "[-0.25, 0.75, 0.25]"},
    {"let one = const(float64, 1) in add_weighted(add_weighted([4.0, 8.0], one), add_weights(one), "
     "[2.0, 6.0], one + one)",
     "float32[2]", "[2, 5]"},
    {"from_limbs(sum(to_limbs([2147483647, 5, -6]), 0), 0)", "int32", "2147483646"},
};

/* What the rules make of sizes that are not known. Each expression sees `x`, a float32[?,4]. */
static const struct {
    const char *program, *type;
} open_shapes[] = {
    {"x + zeros(float32[3,1])", "float32[3,4]"},
    {"x + zeros(float32[2,1,1])", "float32[2,?,4]"},
    {"reshape(x, [2, -1])", "float32[2,?]"},
    {"reshape(x, [8])", "float32[8]"},
    {"squeeze(x, 0)", "float32[4]"},
    {"same_shape(x, zeros(bool[3,4]))", "float32[3,4]"},
    {"ensure_shape(x, [3, -1])", "float32[3,4]"},
    {"broadcast_to(x, [3, 4])", "float32[3,4]"},
    {"mean(x, 1)", "float32[?]"},
    {"cumsum(x)", "float32[?]"},
    {"matmul_transpose_a(x, zeros(float32[5,2]))", "float32[4,2]"},
    {"conv2d_transpose(reshape(x, [1, -1, 4, 1]), taps, [2, 2], flush)", "float32[1,?,8,1]"},
    {"conv2d(reshape(x, [1, -1, 4, 1]), taps, [1, 2], flush)", "float32[1,?,2,1]"},
    {"max_pool2d(reshape(x, [-1, 2, 2, 1]), [2, 1], [1, 1], flush)", "float32[?,1,2,1]"},
    {"concatenate(x, x, 0)", "float32[?,4]"},
    {"concatenate(x, zeros(float32[3,1]), 1)", "float32[3,5]"},
    {"stack(x, x, 1)", "float32[?,2,4]"},
    {"slice(x, [1, 1], [-1, -1])", "float32[?,3]"},
    {"pad(x, 1)", "float32[?,6]"},
    {"gather(m, argmax(x, 1), 1)", "int32[2,?]"},
    {"pick(x, [0, 1])", "float32[2]"},
};

typedef struct failure {
    const char *program, *message;
} failure;

static const failure type_errors[] = {
    {"add(m, v)", "add: int32[2,3] and float32[2] differ in dtype"},
    {"add(m, [1, 2])", "int32[2,3] and int32[2] have shapes that do not broadcast"},
    {"divide(m, m)", "divide: expected float32 or float64, found int32[2,3]"},
    {"less(words, words)", "found str[3]"},
    {"where(m, m, m)", "expected a bool condition"},
    {"where(true, m, v)", "differ in dtype"},
    {"where([true, false], m, m)", "do not broadcast"},
    {"ones_like(words)", "str"},
    {"zeros_like(( -> 1))", "zeros_like: expected tensors"},
    {"cast(words, int32)", "cannot convert str to int32"},
    {"broadcast_to(v, [2, 1])", "float32[2] does not broadcast to float32[2,1]"},
    {"broadcast_to(v, [-1, 2])", "size -1 is negative"},
    {"broadcast_like(none, v)", "does not broadcast"},
    {"reshape(m, [4, -1])", "differ in their count of elements"},
    {"reshape(m, [-1, -1])", "only one size may be -1"},
    {"reshape(none, [0, -1])", "ambiguous"},
    {"reshape(m, shape(m))", "expected literal sizes, found a computed int32[2]"},
    {"reshape(m, top)", "too large"},
    {"reshape(m, [2147483647, 2147483647, 2147483647, 2147483647, 2147483647])", "too large"},
    {"reshape(1, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1])", "at most 16 axes"},
    {"(x: int8[?,4] -> reshape(x, [6]))", "differ in their count of elements"},
    {"reshape_like(m, v)", "differ in their count of elements"},
    {"expand_dims(v, 2)", "axis 2 is out of range for rank 2"},
    {"expand_dims(zeros(int8[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]), 0)", "at most 16 axes"},
    {"squeeze(m, 0)", "axis 0 of int32[2,3] does not have size 1"},
    {"same_shape(m, v)", "differ in shape"},
    {"require_shape([1], [1, 2], \"mine\")", ": mine: int32[1] and int32[2] differ in shape"},
    {"require_shape(v, v, 1)", "require_shape: expected a str"},
    {"ensure_shape(m, [3, -1])", "differ in shape"},
    {"orthonormalize(v)", "a matrix or a stack of them"},
    {"split_count(\"a\", 1, true, -1)", "as the separators"},
    {"bitcast([1, 2, 3], zeros(int64))", "expected a last axis of 2 for each int64"},
    {"philox(top, top, 0)", "a uint64[2] as the counter"},
    {"size(m, -3)", "axis -3 is out of range"},
    {"sum(m, [1, -1])", "axis -1 is repeated"},
    {"sum(m, top)", "axis 18446744073709551615 is out of range"},
    {"sum(m, 1.0)", "expected a literal axis, found float32"},
    {"mean(m)", "mean: expected float32 or float64"},
    {"mean(v, 1)", "mean: axis 1 is out of range"},
    {"mean(<v>)", "mean: operand 1: expected a tensor"},
    {"argmax(m, [0, 1])", "expected a single axis"},
    {"sum_like(v, m)", "does not broadcast"},
    {"cumsum(7, 0)", "axis 0 is out of range for rank 0"},
    {"matmul(m, m)", "differ in the size that is summed over"},
    {"matmul(m, 2)", "expected at least one axis"},
    {"matmul(v, m)", "differ in dtype"},
    {"matmul(cube, zeros(int32[3,2,1]))", "stacks that do not broadcast"},
    {"matmul_transpose_a(v, v)", "expected a matrix"},
    {"matmul_transpose_b(m, transpose(m))", "summed over"},
    {"conv2d(v, taps, [1, 1], flush)", "expected images [n, height, width, channels]"},
    {"conv2d(image, v, [1, 1], flush)", "expected a kernel [height, width, channels, filters]"},
    {"conv2d(image, four, [1, 1], flush)", "differ in channels"},
    {"conv2d(zeros(float32[1,2,2,3]), taps, [1, 1], flush)",
     "3 groups of them cannot share 1 filters"},
    {"conv1d(image, taps, 1, [0, 0])", "conv1d: expected sequences [n, steps, channels]"},
    {"conv1d([[[1.0]]], [[[1.0]]], 0, [0, 0])", "conv1d: 0 in the stride is outside"},
    {"conv2d_transpose(image, taps, [2, 2], [0, -2, 0, 0])", "by less than its stride"},
    {"conv2d_transpose(image, taps, [2, 2], [-1, 0, 0, 0])", "only at the end of an axis"},
    {"conv2d_transpose(image, taps, [1, 1], [0, 0, 2, 2])", "leave nothing of the width"},
    {"conv2d_transpose(image, taps, [1, 1], flush, [1, 1], 2)", "2 groups cannot share 1 channels"},
    {"conv2d_transpose(image, taps, [1, 1], flush, [1, 1], 0)", "a positive literal integer"},
    {"conv2d_transpose(image, zeros(float32[1,1,1,2]), [1, 1], flush)", "differ in channels"},
    {"conv2d(image, cast(taps, float64), [1, 1], flush)", "differ in dtype"},
    {"conv2d(image, taps, [1, 0], flush)", "0 in the strides is outside [1, 2147483647]"},
    {"conv2d(image, taps, [1, 1], [1, 1])", "expected 4 literal integers as the padding"},
    {"conv2d(image, taps, [1, 1], flush, [1, 3])", "a window of 2 does not fit the width"},
    {"conv2d_input_gradient(image, taps, image, [1, 1], flush)", "differ in shape"},
    {"max_pool2d(image, [2, 2], [1, 1], [0, 2, 0, 0])", "padding must be smaller than the window"},
    {"max_pool2d(zeros(float32[1,0,1,1]), [2, 1], [1, 1], [1, 1, 0, 0])", "at least one pixel"},
    {"average_pool2d(image, [4, 1], [9, 1], flush)", "a window of 4 does not fit the height"},
    {"average_pool2d_gradient(image, image, [2, 2], [1, 1], flush)", "differ in shape"},
    {"attention(v, v, v)", "expected queries of [..., positions, heads, width]"},
    {"attention(image, four, four)", "differ in more than their positions"},
    {"attention(image, image, four)", "differ in more than their width"},
    {"attention(image, image, image, [true, false])", "a mask is [..., heads, queries, keys]"},
    {"attention(image, image, image, m)", "expected a mask of bool"},
    {"attention(image, image, image, true, 0.5)", "expected true or false"},
    {"attention(image, image, image, true, true, v)", "one number for the scale"},
    {"attention_gradient(four, image, image, image)", "differ in shape"},
    {"normalize(v, 0, v, true)", "a scalar epsilon"},
    {"normalize(v, 0, 1.0, 1)", "true or false"},
    {"normalize_gradient(v, none, 0, 1.0, true)", "differ in shape"},
    {"layer_norm([1.0, 2.0], [1.0, 2.0, 3.0], 0)", "layer_norm: float32[3] does not broadcast"},
    {"layer_norm([1.0], 1, 0, 0.1, 1)", "layer_norm: axis 1 is out of range"},
    {"rms_norm([1, 2], 1)", "rms_norm: expected float32 or float64"},
    {"group_norm([[1.0, 2.0, 3.0]], 2, 1, 0)", "2 groups do not divide the channels"},
    {"group_norm([1.0, 2.0], 2, 1, 0)", "a batch with channels"},
    {"broadcast_from(1, [1], const(int64[3], [2, 1, 1]))", "rule 1 does not give a size"},
    {"softmax(1.0)", "expected at least one axis"},
    {"log_softmax_gradient(v, none)", "differ in shape"},
    {"transpose(m, [0])", "an order of all 2 axes"},
    {"flip(v, 1)", "out of range"},
    {"concatenate(m, [[1]], 0)", "differ in more than the joined axis"},
    {"concatenate(v, [1], 0)", "differ in dtype"},
    {"concatenate(m, m)", "expected a single axis"},
    {"stack(m, cube, 0)", "differ in shape"},
    {"slice(m, [0, 2], [1, 2])", "2 elements from 2 do not fit in axis 1 of int32[2,3]"},
    {"slice(m, [-1, 0], [1, 1])", "from -1 do not fit"},
    {"slice(m, [0], [1, 1])", "an integer start for each of 2 axes"},
    {"slice(m, shape(m), [-1, 0])", "needs literal starts"},
    {"slice_like(m, [0, 0], v)", "differ in rank"},
    {"pad(m, [[1, 1]])", "[before, after] for each axis"},
    {"pad(m, -1)", "negative"},
    {"pad(m, top)", "too large"},
    {"pad_like(words, [0], v)", "do not fit"},
    {"lookup(m, m, 1, 0)", "expected a vector of keys"},
    {"lookup(words, v, \"a\", 0.0)", "differ in shape"},
    {"lookup([1, 2], v, 1, v)", "expected a scalar as the default"},
    {"lookup([1, 2], v, \"a\", 0.0)", "dtype"},
    {"sort(1)", "expected at least one axis"},
    {"argsort(cast(v, complex64))", "found complex64[2]"},
    {"sort_by(v, words)", "differ in shape"},
    {"gather(m, v)", "expected integer indices"},
    {"gather(1, 0)", "expected at least one axis"},
    {"scatter_add(m, [0], [1, 2, 3])", "the updates: int32[1,3] and int32[3] differ in shape"},
    {"pick(m, [0, 1, 2])", "each row needs one label"},
    {"unpick([1], [0, 1], m)", "differ in shape"},
    {"one_hot(m, [2])", "expected a single size"},
    {"bincount(m, -1)", "negative"},
    {"arange(shape(m))", "expected a single size"},
    {"slice(v, 0, 1, 0)", "the stride of axis 0 is 0"},
    {"slice(words, 1, 2, -2)", "2 elements from 1 in strides of -2 do not fit"},
    {"slice(words, 3, -1, -1)", "from 3 in strides of -1 do not fit"},
    {"slice(v, 0, -1, size(v))", "needs literal strides"},
    {"top_k(m, 3, 0)", "top_k: cannot take 3 of 2 elements"},
    {"top_k(words, 1)", "top_k: expected bool, integers"},
    {"top_k(1, 1)", "top_k: expected at least one axis"},
    {"random_uniform([1], [2])", "expected a scalar seed"},
    {"random_normal_like(1, m)", "expected float32 or float64"},
    {"random_integers(1, [2], 1.5)", "as the bound"},
    {"secret_split(zeros(uint8[31]), 1)", "a key of type uint8[32]"},
    {"secret_split(zeros(uint8[32]), [1])", "an integer scalar"},
    {"random_split(1, v)", "expected integers"},
    {"require(m, m, \"x\")", "expected bool"},
    {"require(m, true, words)", "a str as the message"},
    {"require_between(m, 0, [1, 2], \"x\")", "differ in shape"},
    {"require_bits(m, 1.0, \"x\")", "expected integers"},
    {"add_weights(1.0)", "expected a float64 weight"},
    {"add_weighted(v, const(float64, 1), v)", "expected 2 or 4 operands"},
    {"from_limbs(to_limbs(1), top)", "expected int64[...,3], found int64[2]"},
};

static const failure run_errors[] = {
    {"max(none, 0)", "max: float32[0,2] is empty"},
    {"argmin(none)", "argmin: float32[0,2] is empty"},
    {"size(broadcast_to(1, [65536, 65536]))", "4294967296 does not fit in int32"},
    {"gather(m, [0, 2])", "gather: index 2 is outside [0, 2)"},
    {"lookup([4, 5, 4], [1, 2, 3], 5, 0)", "lookup: keys 0 and 2 are the same"},
    {"gather(m, top)", "index 18446744073709551615 is outside"},
    {"gather(none, -1, 1)", "index -1 is outside [0, 2)"},
    {"scatter_add(v, 2, 1.0)", "scatter_add: index 2 is outside [0, 2)"},
    {"pick(m, [0, 3])", "pick: label 3 is outside [0, 3)"},
    {"unpick(v, [-1, 0], m)", "label -1 is outside [0, 3)"},
    {"bincount(m, 6)", "value 6 is outside [0, 6)"},
    {"slice(v, argmin(v), 2)", "2 elements from 1 do not fit"},
    {"random_integers(1, [2], 0)", "the bound 0 is not positive"},
    {"require(m, less(m, 6), \"100% too large\")", "100% too large"},
    {"require_between([1, 4], 0, 1, \"an input\")", "an input 4 is outside [0, 1]"},
    {"require_between(top, -1, 5, \"x\")", "x 18446744073709551615 is outside [-1, 5]"},
    {"require_bits([7, 8], 3, \"x\")", "x 8 is outside [0, 2^3)"},
    {"require_bits(-1, 99, \"x\")", "x -1 is outside [0, 2^99)"},
    {"require_bits(0, -1, \"x\")", "x 0 cannot have -1 bits"},
    {"from_limbs(sum(to_limbs([2147483647, 1]), 0), 0)", "the sum overflows int32"},
    {"from_limbs(to_limbs(bottom) + to_limbs(bottom), bottom)", "the sum overflows int64"},
    {"arange(-size(m))", "arange: the count is negative"},
    {"top_k(v, size(m))", "top_k: k 6 is outside [0, 2]"},
    {"slice(words, 0, 2, size(m))", "in strides of 6 do not fit"},
    {"from_limbs(-to_limbs(top), top)", "the sum overflows uint64"},
};

static sheaf_status parse(const char *opening, const char *program, sheaf_computation **out) {
    char text[1024];
    snprintf(text, sizeof text, "%s(%s%s)", prelude, opening, program);
    return sheaf_computation_from_text(text, out);
}

/* Printing hides the sign and the payload of a NaN, which differ between processors. */
static bool prints_alike(const sheaf_value *a, const sheaf_value *b) {
    char *a_text, *b_text;
    assert_ok(sheaf_value_to_json(a, NULL, &a_text));
    assert_ok(sheaf_value_to_json(b, NULL, &b_text));
    bool alike = strcmp(a_text, b_text) == 0;
    sheaf_release(a_text);
    sheaf_release(b_text);
    return alike;
}

static void test_results(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(results); i++) {
        sheaf_computation *computation;
        sheaf_value *found;
        assert_ok(parse("", results[i].program, &computation));
        sheaf_type *type = sheaf_computation_type(computation);
        assert_type(type, results[i].type);
        assert_ok(sheaf_annotate(evaluate(computation, NULL, &found), "%s", results[i].program));
        sheaf_value *expected = value_of(sheaf_retain(type), results[i].json);
        if (!prints_alike(found, expected))
            fail_at(__FILE__, __LINE__, "%s is not %s", results[i].program, results[i].json);
        sheaf_release(expected);
        sheaf_release(found);
        sheaf_release(computation);
    }
}

static void test_unknown_sizes(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(open_shapes); i++) {
        sheaf_computation *computation;
        assert_ok(parse("x: float32[?,4] -> ", open_shapes[i].program, &computation));
        assert_type(sheaf_type_result(sheaf_computation_type(computation)), open_shapes[i].type);
        sheaf_release(computation);
    }
}

static void test_type_errors(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(type_errors); i++) {
        sheaf_computation *computation;
        assert_error(parse("", type_errors[i].program, &computation), SHEAF_INVALID,
                     type_errors[i].message);
    }
}

static void test_failures_while_running(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(run_errors); i++) {
        sheaf_computation *computation;
        sheaf_value *found;
        assert_ok(parse("", run_errors[i].program, &computation));
        assert_error(evaluate(computation, NULL, &found), SHEAF_FAILED, run_errors[i].message);
        sheaf_release(computation);
    }
}

static void test_a_split_seed_is_a_draw(void **state) {
    (void)state;
    sheaf_computation *computation;
    sheaf_value *seeds;
    assert_ok(parse("", "random_split(const(int8, -3), arange(4))", &computation));
    assert_ok(evaluate(computation, NULL, &seeds));
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(sheaf_integer_at(SHEAF_INT64, seeds->tensor.elements, i),
                         sheaf_random(-3, i));
    sheaf_release(seeds);
    sheaf_release(computation);
}

static void test_every_op_checks_its_count_and_dtype(void **state) {
    (void)state;
    const sheaf_op *op;
    for (size_t i = 0; (op = sheaf_op_at(i)); i++) {
        sheaf_operand operands[8] = {0}, result;
        assert_error(sheaf_op_infer(op, op->least - 1, operands, &result), SHEAF_INVALID,
                     "operand");
        if (op->most < SHEAF_COUNT(operands))
            assert_error(sheaf_op_infer(op, op->most + 1, operands, &result), SHEAF_INVALID,
                         "operand");
        for (operands->dtype = 0; operands->dtype < SHEAF_DTYPE_COUNT; operands->dtype++)
            if (!sheaf_dtype_in(operands->dtype, op->families))
                assert_error(sheaf_op_infer(op, op->least, operands, &result), SHEAF_INVALID,
                             sheaf_dtypes[operands->dtype].name);
    }
}

/* The compiler and the kernels look these up without asking whether they exist. */
static void test_every_accepted_dtype_has_a_kernel(void **state) {
    (void)state;
    sheaf_kernels *kernels;
    assert_ok(sheaf_kernels_create(NULL, false, &kernels));
    const sheaf_op *op;
    size_t elementwise = 0;
    for (size_t i = 0; (op = sheaf_op_at(i)); i++) {
        if (op->kind != SHEAF_OP_ELEMENTWISE)
            continue;
        assert_int_equal(op->operation, elementwise++);
        for (sheaf_dtype dtype = 0; dtype < SHEAF_DTYPE_COUNT; dtype++)
            assert_that(!sheaf_dtype_in(dtype, op->families) ||
                        sheaf_elementwise_find(kernels, op->operation, dtype));
    }
    assert_int_equal(elementwise, SHEAF_ELEMENTWISE_COUNT);
    sheaf_release(kernels);
}

static bool mentions(const char *text, const char *name) {
    size_t length = strlen(name);
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || strchr(" `(<", at[-1])) && (at[length] == '(' || at[length] == '`'))
            return true;
    return false;
}

static void assert_tested_and_documented(const char *name, const char *reference) {
    bool tested = false;
    for (size_t i = 0; i < SHEAF_COUNT(results); i++)
        tested |= mentions(results[i].program, name);
    if (!tested || !mentions(reference, name))
        fail_at(__FILE__, __LINE__, "%s is not %s", name, tested ? "documented" : "tested");
}

static void test_every_function_is_tested_and_documented(void **state) {
    (void)state;
    static char reference[1 << 16];
    FILE *file = fopen("docs/functions.md", "r");
    assert_that(file && fread(reference, 1, sizeof reference - 1, file) && fclose(file) == 0);
    const sheaf_op *op;
    for (size_t i = 0; (op = sheaf_op_at(i)); i++) {
        assert_ptr_equal(sheaf_op_named(op->name), op);
        assert_tested_and_documented(op->name, reference);
    }
    const sheaf_composite *composite;
    for (size_t i = 0; (composite = sheaf_composite_at(i)); i++) {
        assert_null(sheaf_op_named(composite->name));
        assert_tested_and_documented(composite->name, reference);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_results),
        cmocka_unit_test(test_unknown_sizes),
        cmocka_unit_test(test_type_errors),
        cmocka_unit_test(test_failures_while_running),
        cmocka_unit_test(test_a_split_seed_is_a_draw),
        cmocka_unit_test(test_every_op_checks_its_count_and_dtype),
        cmocka_unit_test(test_every_accepted_dtype_has_a_kernel),
        cmocka_unit_test(test_every_function_is_tested_and_documented),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
