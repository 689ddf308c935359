#include "tests/support/programs.h"

const char every_form[] =
    "let type Row = <\"x/y\"=float32[?,2], count=uint64>,"
    "    twice = (f: (Row -> Row), row: Row -> f(f(row))),"
    "    first = const(Row, {\"x/y\": [[1, \"NaN\"]], \"count\": 18446744073709551615})"
    "in (rows: {Row*}@CLIENTS, scale: float32, top: bool@CLIENTS ->"
    "    let grow = (row: Row -> <\"x/y\"=row.\"x/y\" * -scale, count=row.count + 1>),"
    "        add = (total: Row, row: Row -> total + twice(grow, row))"
    "    in <federated_map((s: Row* -> sequence_reduce(s, first, add)), rows).count,"
    "        widen(top, {bool}@CLIENTS), ( -> data(\"file:a.json\", str))(), \"a\\u0000b\","
    "        federated_value_at_server(cast(scale, int8))>)";

sheaf_computation *parsed(const char *program) {
    sheaf_computation *computation;
    assert_ok(sheaf_computation_from_text(program, &computation));
    return computation;
}

static void assert_survives(const sheaf_computation *computation,
                            sheaf_status (*write)(const sheaf_computation *, char **),
                            sheaf_status (*read)(const char *, sheaf_computation **)) {
    char *written;
    sheaf_computation *again;
    assert_ok(write(computation, &written));
    assert_ok(read(written, &again));
    if (!sheaf_computation_equal(computation, again))
        fail_at(__FILE__, __LINE__, "this reads back as another computation:\n%.900s", written);
    sheaf_release(again);
    sheaf_release(written);
}

void assert_survives_text(const sheaf_computation *computation) {
    assert_survives(computation, sheaf_computation_to_text, sheaf_computation_from_text);
}

void assert_survives_json(const sheaf_computation *computation) {
    assert_survives(computation, sheaf_computation_to_json, sheaf_computation_from_json);
}

void assert_program_survives(const char *program) {
    sheaf_computation *computation = parsed(program);
    assert_survives_text(computation);
    assert_survives_json(computation);
    sheaf_release(computation);
}
