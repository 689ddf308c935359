/* The type rules of the intrinsics, the spellings and elementwise ops, each on good and bad input.
 */
#include <stdio.h>
#include <string.h>

#include "computations/intrinsic.h"
#include "tests/support/programs.h"
#include "tests/support/values.h"

/* Every case is the result of a function that has these names. */
static const char frame[] =
    "let id = (n: int32 -> n), plus = (a: int32, b: int32 -> a + b), odd = (n: int32 -> true),"
    "    type Model = <w=float32[2],b=float32>, zero = const(int64, 0),"
    "    start = (m: <int32> -> <m[0], <k=true>>), next = (t: int32, m: <int32> -> <t, <k=false>>)"
    "in (c: {int32}@CLIENTS, e: int32@CLIENTS, s: int32@SERVER, m: {Model}@CLIENTS,"
    "    keys: {int32[3]}@CLIENTS, q: int32*, v: int32[?], x: float32, w: Model, i: int8,"
    "    f: (int32 -> int32) -> %s)";

typedef struct type_case {
    const char *expression;
    const char *expected; /* its type, or a part of the error */
} type_case;

static sheaf_status build(const char *expression, sheaf_computation **out) {
    char program[1024];
    snprintf(program, sizeof program, frame, expression);
    return sheaf_computation_from_text(program, out);
}

static const type_case well_typed[] = {
    {"federated_aggregate(c, 0, plus, plus, odd)", "bool@SERVER"},
    {"federated_aggregate(keys, [0], (a: int32[?], b: int32[3] -> b),"
     "(a: int32[?], b: int32[?] -> a), (a: int32[?] -> a))",
     "int32[?]@SERVER"},
    {"federated_apply(odd, s)", "bool@SERVER"},
    {"federated_broadcast(s)", "int32@CLIENTS"},
    {"federated_collect(e)", "int32*@SERVER"},
    {"federated_eval_at_clients(( -> x))", "{float32}@CLIENTS"},
    {"federated_eval_at_server(( -> q))", "int32*@SERVER"},
    {"federated_map(f, e)", "{int32}@CLIENTS"},
    {"federated_map(<odd, s>)", "bool@SERVER"},
    {"federated_map(plus, federated_zip(c, e))", "{int32}@CLIENTS"},
    {"federated_map_all_equal(odd, e)", "bool@CLIENTS"},
    {"<federated_max(c), federated_min(m.b)>", "<int32@SERVER,float32@SERVER>"},
    {"federated_mean(m)", "<w=float32[2],b=float32>@SERVER"},
    {"federated_mean(m.w, c)", "float32[2]@SERVER"},
    {"federated_mean(<m.w, m.b>)", "float32[2]@SERVER"},
    {"federated_secure_sum(federated_zip(<a=c, b=keys>), <1, 2>)", "<a=int32,b=int32[3]>@SERVER"},
    {"federated_secure_sum_bitwidth(federated_zip(c, c), i)", "<int32,int32>@SERVER"},
    {"federated_select(keys, s, s, plus)", "{int32*}@CLIENTS"},
    {"federated_secure_select(keys, s, s, (p: <int32,int32> -> p))", "{<int32,int32>*}@CLIENTS"},
    {"federated_sum(e)", "int32@SERVER"},
    {"federated_sum_by_key(keys, keys)", "<keys=int32[?],values=int32[?]>@SERVER"},
    {"<federated_value_at_clients(1), federated_value_at_server(1.5)>",
     "<int32@CLIENTS,float32@SERVER>"},
    {"federated_zip(<a=e, b=<c, <>>>)", "{<a=int32,b=<int32,<>>>}@CLIENTS"},
    {"federated_zip(<<>, <a=s>>)", "<<>,<a=int32>>@SERVER"},
    {"federated_zip_at_clients(<e>)", "{<int32>}@CLIENTS"},
    {"federated_zip_at_server(s, s)", "<int32,int32>@SERVER"},
    {"federated_fold(c, ( -> 0), id, plus, plus)", "int32@SERVER"},
    {"fold_clients(zero, zero, <q>, start, next)", "<int32,<k=bool*>>"},

    {"sequence_batch(sequence_map((n: int32 -> w), q), i)", "<w=float32[?,2],b=float32[?]>*"},
    {"sequence_filter(odd, q)", "int32*"},
    {"sequence_take_while(odd, sequence_flatten(sequence_map((n: int32 -> q), q)))", "int32*"},
    {"sequence_next(q)", "<found=bool,element=int32,rest=int32*>"},
    {"blank(stack(i, i, 0))", "bool[?,?]"},
    {"sequence_range(i)", "int8*"},
    {"sequence_reduce(q, [1], (a: int32[?], n: int32 -> [2]))", "int32[1]"},
    {"sequence_reduce(q, [1], (a: int32[?], n: int32 -> [1, 2]))", "int32[?]"},
    {"sequence_shuffle_buffer(q, i, zeros(uint64[2]))", "int32*"},
    {"sequence_take(sequence_shuffle(sequence_repeat(q, 2), zero), i)", "int32*"},
    {"sequence_rows(<a=v, b=[[1.5], [2.5]]>)", "<a=int32,b=float32[1]>*"},
    {"scan(v, x, (a: float32, n: int32 -> <a, [1, 2]>))", "<state=float32,outputs=int32[?,2]>"},
    {"sequence_reverse(sequence_scan(q, x, (a: float32, n: int32 -> <a, w>)))",
     "<w=float32[2],b=float32>*"},
    {"sequence_sum(q)", "int32"},
    {"sequence_sum_by_key(sequence_map((n: int32 -> <[1], [2.0]>), q))",
     "<keys=int32[?],values=float32[?]>"},
    {"sequence_zip(<a=q, b=<q, q>>)", "<a=int32,b=<int32,int32>>*"},

    {"grad((p: Model, n: int32 -> p.b))(w, 1).n", "int32"},
    {"cond(true, ( -> [1]), ( -> v))", "int32[?]"},
    {"cond(true, ( -> <a=1>), ( -> <2>))", "<a=int32>"},
    {"iterate(i, x, (t: float32, n: int8 -> t * t))", "float32"},
    {"iterate(3, s, (t: int32@SERVER, n: int32 -> federated_sum(c)))", "int32@SERVER"},
    {"while_loop(9, 0, odd, f)", "int32"},
    {"sum_by_key([\"a\", \"b\"], <n=v, t=w.w>)", "<keys=str[?],values=<n=int32[?],t=float32[?]>>"},

    {"generic_plus(w, w)", "<w=float32[2],b=float32>"},
    {"generic_multiply(<<s, e>, <s, c>>)", "<int32@SERVER,{int32}@CLIENTS>"},
    {"generic_divide(m, m.b)", "{<w=float32[2],b=float32>}@CLIENTS"},
    {"to_vector(<w, [[1.5, 2.5]]>)", "float32[5]"},
    {"from_vector(cast(v, float32), w)", "<w=float32[2],b=float32>"},

    {"2 * <a=i, b=<x>, <>>", "<a=int8,b=<float32>,<>>"},
    {"<1, 2> + <a=3, b=4>", "<a=int32,b=int32>"},
    {"<1 + 2, 1 + 2.5, -2147483648, i + -128, zero + 5000000000>",
     "<int32,float32,int32,int8,int64>"},
    {"<where(true, 1, 0.5), where(true, i, 1)>", "<float32,int8>"},
    {"where(less(w, 0), 0, w)", "<w=float32[2],b=float32>"},
    {"cast(w, int8)", "<w=int8[2],b=int8>"},

    /* A function may live beside federated values, so long as it leaves them alone. */
    {"let library = <a=id, b=( -> s)> in federated_map((n: int32 -> library.a(n)), c)",
     "{int32}@CLIENTS"},
    {"let bad = (n: int32 -> <n, s>[0]) in federated_map((n: int32 -> n), c)", "{int32}@CLIENTS"},
    {"federated_map((t: int32@SERVER -> id)(s), c)", "{int32}@CLIENTS"},
};

static const type_case ill_typed[] = {
    {"federated_aggregate(s, 0, plus, plus, id)", "operand 1: expected a value at the clients"},
    {"federated_aggregate(c, x, plus, plus, id)",
     "operand 3: expected a function that takes <float32,int32>"},
    {"federated_aggregate(c, 0, (a: int32, b: int32 -> x), plus, id)",
     "operand 3: its result must fit its state: expected int32, found float32"},
    {"federated_aggregate(c, 0, plus, id, id)", "operand 4"},
    {"federated_aggregate(c, 0, plus, (a: int32, b: int32 -> x), id)", "operand 4: its result"},
    {"federated_aggregate(c, 0, plus, plus, plus)", "operand 5"},
    {"federated_apply(id, c)", "operand 2: expected a value at the server, found {int32}@CLIENTS"},
    {"federated_broadcast(e)", "federated_broadcast: operand 1"},
    {"federated_collect(q)", "operand 1"},
    {"federated_eval_at_clients(id)", "expected a function that takes nothing"},
    {"federated_eval_at_server(( -> id))", "neither placements nor functions"},
    {"federated_map(plus, c)", "operand 1: expected a function that takes int32, found (<a=int32"},
    {"federated_map(( -> 1), c)", "operand 1"},
    {"federated_map(id, 1)", "operand 2"},
    {"federated_map(id)", "federated_map takes 2 operands, but was given 1"},
    {"federated_map_all_equal(id, c)", "equal at all clients"},
    {"federated_max(federated_map(odd, c))", "found {bool}@CLIENTS"},
    {"federated_sum(federated_value_at_clients(q))", "operand 1"},
    {"federated_mean(c)", "operand 1: expected float32 or float64"},
    {"federated_mean(m, m.w)", "operand 2: expected an integer or float scalar"},
    {"federated_mean(m, c, c)", "at most 2 operands"},
    {"federated_secure_sum(m, 1)", "operand 1: expected integers"},
    {"federated_secure_sum(c, s)", "operand 2"},
    {"federated_secure_sum_bitwidth(federated_zip(c, c), <1>)", "operand 2"},
    {"federated_select(c, s, s, plus)", "operand 1"},
    {"federated_select(keys, federated_value_at_server(i), s, plus)", "operand 2"},
    {"federated_select(keys, s, c, plus)", "operand 3"},
    {"federated_secure_select(keys, s, s, id)", "operand 4"},
    {"federated_sum_by_key(m.w, keys)", "operand 1"},
    {"federated_sum_by_key(keys, m.w)",
     "operand 2: expected tensors of numbers with a row for each"},
    {"federated_value_at_clients(s)", "operand 1"},
    {"federated_value_at_server(id)", "operand 1"},
    {"federated_zip(<c, s>)", "field 1: expected a value at the clients, found int32@SERVER"},
    {"federated_zip(<>)", "expected a struct of federated values"},
    {"federated_zip(c)", "expected a struct of federated values"},
    {"federated_zip_at_server(<s, <1>>)", "expected a value at the server, found int32"},
    {"federated_fold(s, ( -> 0), id, plus, plus)", "operand 1"},
    {"federated_fold(c, ( -> 0), odd, plus, plus)", "operand 3: its result must fit the state"},
    {"fold_clients(zero, 1, <q>, start, next)", "operand 2: expected int64"},
    {"fold_clients(zero, zero, <q>, (p: <int32> -> p), next)", "operand 4"},
    {"fold_clients(zero, zero, <q>, start, (t: int32, p: <int32> -> <t, <>>))", "what it keeps"},

    {"sequence_batch(sequence_map((n: int32 -> q), q), 2)", "operand 1"},
    {"sequence_filter(id, q)", "a function that gives bool"},
    {"sequence_map(id, v)", "operand 2: expected a sequence, found int32[?]"},
    {"sequence_range(x)", "operand 1: expected an integer scalar"},
    {"sequence_reduce(q, [1], (a: int32[1], n: int32 -> v))", "expected int32[1], found int32[?]"},
    {"sequence_flatten(q)", "a sequence of sequences"},
    {"sequence_next(v)", "operand 1"},
    {"sequence_take_while(id, q)", "a function that gives bool"},
    {"blank(v)", "integers with a known length"},
    {"sequence_take(q, v)", "operand 2"},
    {"sequence_rows(<[1], v, [1, 2]>)", "one leading size"},
    {"scan(q, 0, plus)", "one leading size"},
    {"scan(v, 0, (a: int32, n: int32 -> <a, q>))", "a function that gives tensors"},
    {"scan(v, 0, (a: int32, n: int32 -> <a, n>), 1)", "operand 4: expected bool"},
    {"sequence_scan(q, 0, plus)", "gives <state, element>"},
    {"sequence_scan(q, 0, (a: int32, n: int32 -> <x, n>))", "the state that it gives"},
    {"sequence_rows(<>)", "one leading size"},
    {"sequence_sum(sequence_map(odd, q))", "found bool*"},
    {"sequence_sum_by_key(q)", "a sequence of pairs"},
    {"sequence_zip(q, v)", "field 1: expected a sequence"},

    {"grad(id)", "to a float scalar"},
    {"grad(( -> x))", "from a parameter"},
    {"grad((g: (int32 -> int32) -> x))", "neither placements nor functions"},
    {"cond(1, ( -> 1), ( -> 2))", "operand 1: expected bool"},
    {"cond(true, ( -> 1), ( -> x))", "expected int32, found float32"},
    {"iterate(i, 0, plus)", "takes <int32,int8>"},
    {"iterate(i, s, (t: int32@SERVER, n: int8 -> t))", "unless the count is a literal"},
    {"while_loop(9, 0, id, id)", "operand 3"},
    {"while_loop(9, 0, odd, odd)", "operand 4: its result"},
    {"sum_by_key(v, 1)", "operand 2"},

    {"generic_plus(c, s)", "generic_plus: operand 2: expected a value placed like {int32}@CLIENTS"},
    {"generic_divide(c, c)", "divide"},
    {"to_vector(<x, i>)", "tensors of one dtype"},
    {"from_vector(w.w, w)", "expected float32[3], found float32[2]"},
    {"from_vector(v, v)", "known sizes"},

    {"i + 128", "128 is out of range for int8"},
    {"w.b + i", "add"},
    {"<i> * 0.5", "not a whole number"},
    {"2147483648", "out of range for int32"},
    {"let one = 1 in x + one", "add"},
    {"(t: float32 -> t)(1)", "expected float32, found int32"},
    {"<a=1> + <b=1>", "operand 2: expected a scalar or a struct shaped like <a=int32>"},
    {"<<1>> + <1>", "shaped like"},
    {"w.w * w", "operand 1: expected a scalar"},
    {"c + 1", "operand 1: expected a tensor, found {int32}@CLIENTS"},
    {"x(1)", "expected a function, found float32"},
    {"id()", "the argument is missing"},
    {"( -> 1)(1)", "takes no argument"},
    {"x[0]", "expected a struct"},
    {"m[2]", "no field 2"},
    {"m.v", "no field \"v\""},
    {"zeros(int32@SERVER)", "has no zero"},

    {"federated_map((n: int32 -> <n, s>[0]), c)", "neither capture nor make"},
    {"let both = <1, s> in federated_map((n: int32 -> n + both[0]), c)",
     "neither capture nor make"},
    {"federated_map((n: int32 -> let t = federated_value_at_server(n) in -n), c)", "neither"},
    {"let g = (n: int32 -> <-n, s>[0]) in sequence_map((n: int32 -> g(n)), q)", "neither"},
    {"federated_map(<g=(n: int32 -> <-n, s>[0])>.g, c)", "neither"},
    {"cond(true, ( -> s), ( -> s))", "operand 2: the function ( -> int32@SERVER) may neither"},
};

static void well_typed_programs_have_their_types(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(well_typed); i++) {
        sheaf_computation *computation;
        assert_ok(build(well_typed[i].expression, &computation));
        assert_type(computation->type->function.result, well_typed[i].expected);
        sheaf_release(computation);
    }
}

static void ill_typed_programs_name_the_cause(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(ill_typed); i++) {
        sheaf_computation *computation;
        sheaf_status status = build(ill_typed[i].expression, &computation);
        /* Later lines quote the program, which could hold the words by itself. */
        const char *message = sheaf_status_message(status);
        const char *found = strstr(message, ill_typed[i].expected);
        if (!found || (size_t)(found - message) > strcspn(message, "\n"))
            fail_at(__FILE__, __LINE__, "%s gave: %s", ill_typed[i].expression, message);
        assert_error(status, SHEAF_INVALID, ill_typed[i].expected);
    }
}

static void every_intrinsic_has_a_case(void **state) {
    (void)state;
    bool seen[SHEAF_INTRINSIC_COUNT] = {false};
    for (size_t i = 0; i < SHEAF_COUNT(well_typed); i++) {
        sheaf_computation *computation;
        assert_ok(build(well_typed[i].expression, &computation));
        for (size_t j = 0; j < computation->count; j++)
            if (computation->instructions[j].form == SHEAF_FORM_INTRINSIC)
                seen[computation->instructions[j].detail.intrinsic->id] = true;
        sheaf_release(computation);
    }
    for (size_t id = 0; id < SHEAF_INTRINSIC_COUNT; id++)
        if (!seen[id])
            fail_at(__FILE__, __LINE__, "no case has %s", sheaf_intrinsics[id].name);
}

static sheaf_status copy_by_the_rules(void *computation) {
    sheaf_builder *builder;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *function = sheaf_build_computation(builder, computation);
    sheaf_type *type = sheaf_type_parameter(sheaf_computation_type(computation));
    sheaf_build_inlined(builder, function, sheaf_build_parameter(builder, type));
    sheaf_status status = sheaf_retain(sheaf_builder_status(builder));
    sheaf_release(builder);
    return status;
}

static void rules_survive_exhaustion(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(well_typed); i++) {
        sheaf_computation *computation;
        assert_ok(build(well_typed[i].expression, &computation));
        assert_survives_exhaustion(copy_by_the_rules, computation);
        sheaf_release(computation);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(well_typed_programs_have_their_types),
        cmocka_unit_test(ill_typed_programs_name_the_cause),
        cmocka_unit_test(every_intrinsic_has_a_case),
        cmocka_unit_test(rules_survive_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
