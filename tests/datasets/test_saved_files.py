"""Files as people save them: each gives the clean file's result, or says what settles it."""

import gzip
import json
import os
import unittest

import numpy as np

from tables import HEADER, ROWS, TableTest, table


def numbers_as(spell):
    return lambda cell: cell if isinstance(cell, str) else spell(cell)


def with_cell(row, column, text):
    rows = [list(row) for row in ROWS]
    rows[row][column] = text
    return table(rows)


CLEAN = table()
COMMAS = numbers_as(lambda number: str(number).replace(".", ","))
GERMAN = numbers_as(lambda number: f"{number:,}".translate({ord(","): ".", ord("."): ","}))
SAME = {
    "byte-order mark": "\ufeff" + table(cell=lambda cell: f'"{cell}"'),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "tabs": table(delimiter="\t"),
    "semicolons": table(delimiter=";"),
    "semicolons and decimal commas": table(delimiter=";", cell=COMMAS),
    "quoted decimal commas": table(cell=lambda cell: f'"{COMMAS(cell)}"'),
    "thousands with points": table(delimiter=";", cell=GERMAN),
    "thousands with commas": table(cell=numbers_as(lambda number: f'"{number:,}"')),
    "thousands with spaces": table(cell=numbers_as(lambda n: f"{n:,}".replace(",", "\u202f"))),
    "exponents and signs": table(cell=numbers_as(lambda n: f"{n:+E}".replace("-", "\u2212"))),
    "spaces": table(delimiter=" ,\u00a0"),
    "a title": "Visits, by site\nsick\nExported:,today\n\n" + CLEAN,
    "a title as wide as the table": "Visits,,,,\n,,,,\na,b,c,d,e\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + table(delimiter=";", cell=COMMAS),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": CLEAN.replace("no\n", "no,\n"),
    "another case": table(header=[" Site", "GRÖßE ", "Kind", '" INCOME "', "SICK"]),
}


class SavedTablesTest(TableTest):
    def test_ordinary_forms_change_nothing(self):
        self.data["categorical"] = ["kind"]
        self.data["moments"] = {"größe": {"mean": 1, "deviation": 2}}
        expected = self.train()
        for name, content in SAME.items():
            with self.subTest(name):
                self.write(content)
                np.testing.assert_equal(self.train(), expected)

    def test_options_settle_the_rest(self):
        expected = self.train()
        features = {"features": HEADER[1:4]}
        for content, options, *parts in [
            (CLEAN + "Total,1,a,2,no\n", {"rows": 6}, "row 8", "total", '"rows" to 6'),
            (CLEAN + "\nSource: us\n", {"rows": 6}, "row 9 has 1 cell", '"rows"'),
            (CLEAN.replace("Köln", "Москва").replace("größe", "x").encode("cp1251"),
             {"encoding": "windows-1251"}, 'row 2, column "site"', "data.train.encoding"),
            (CLEAN.encode("cp1252"), {"encoding": "windows-1252"}, "row 1, column 2", "not UTF-8"),
            (CLEAN.encode("utf-16-be"), {"encoding": "utf-16be"}, "data.train.encoding"),
            (CLEAN.encode("utf-16-le"), {"encoding": "utf-16le"}, "data.train.encoding"),
            (CLEAN.encode() + b"\xa9 us\n", {"rows": 6}, 'row 8, column "site"', "not UTF-8"),
            (table([[i, *row] for i, row in enumerate(ROWS)], ["", *HEADER]), features,
             "row 2, column 1", '"features"'),
            (table([[*row, "5'10\""] for row in ROWS], [*HEADER, "height"]), features, "5'10"),
            (table([[*row, f'"a ""b"",\n{row[1]}"'] for row in ROWS], [*HEADER, "note"]),
             features, 'column "note"', "model.input"),
            (CLEAN.split("\n", 1)[1], {"header": False, "label": "5", "client": "1"}, '"header"'),
            (table(delimiter=":"), {"delimiter": ":"}, '"delimiter"'),
            ("note\n" * 70 + CLEAN, {"skip": 70}, '"skip"'),
        ]:
            with self.subTest(options):
                self.write(content)
                self.data["train"] = self.source
                self.assert_refused(self.attempt(), "data.csv", *parts)
                self.data["train"] = self.source | options
                np.testing.assert_equal(self.train(), expected)

    def test_utf_8_is_not_what_the_job_says(self):
        self.source["encoding"] = "windows-1250"
        self.model["input"] = [2]
        text = "site,town,sick\na,Łódź,no\nb,Żary,yes\n"
        self.write(text)
        self.assert_refused(self.attempt(), "for UTF-8 remove it, at data.train.encoding")
        self.write(text.encode("cp1250"))
        self.train()
        for town in "Łódź", "Żary":  # the first cannot be decoded, and the second is garbled
            self.write(f"town\n{town}\n", "new.csv")
            self.assert_refused(self.use_model("predict", "--input", "new.csv"), "--encoding NAME")
            result = self.use_model("predict", "--input", "new.csv", "--encoding", "utf-8")
            self.assertEqual(result.returncode, 0, result.stderr)

    def test_an_ambiguous_number_is_not_guessed(self):
        self.model["input"] = [1]
        for text in ('site,x,sick\na,"1,234",no\na,7,yes\n', "site;x;sick\na;1.234;no\na;7;yes\n"):
            self.write(text)
            self.source.pop("decimal", None)
            self.assert_refused(self.attempt(), 'row 2, column "x"', "ambiguous", '"decimal"')
            for mark in ".,":
                self.source["decimal"] = mark
                self.assertIn("mean 4.117" if f"1{mark}234" in text else "mean 620.5",
                              self.inspect())

    def test_thousands_do_not_pass_for_decimals_between_tabs(self):
        self.model["input"] = [1]
        text = "site\tx\tsick\na\t1.200\tno\na\t980\tyes\n"
        self.write(text.replace("980", "2.400"))
        self.assertIn("mean 1.8,", self.inspect())
        self.write(text)
        self.assert_refused(self.attempt(), 'row 2, column "x"', "ambiguous")
        self.source["decimal"] = ","
        self.assertIn("mean 1090,", self.inspect())

    def test_a_wrapped_heading_is_its_name_on_one_line(self):
        expected = self.train()
        self.source["label"] = "is sick"
        self.write(table(header=[*HEADER[:4], '"is \r\nsick"']))
        np.testing.assert_equal(self.train(), expected)

    def test_mistakes_are_located(self):
        for content, *parts in [
            (with_cell(2, 1, ""), 'row 4, column "größe"', "empty", "data.missing"),
            (with_cell(2, 1, "").replace("\n", "\r\n\r\n"), 'row 7, column "größe"'),
            (with_cell(0, 3, "N/A"), 'row 2, column "income"', "missing value"),
            (with_cell(0, 0, ""), 'row 2, column "site"', "empty"),
            (with_cell(5, 4, ""), 'row 7, column "sick"', "empty"),
            (with_cell(0, 3, "12%"), 'row 2, column "income"', '"12%" is not a number'),
            (with_cell(0, 3, "inf"), '"inf" is not a number'),
            (with_cell(0, 3, "1e39"), "too large"),
            (with_cell(0, 3, '"1,5"'), "decimal mark"),
            (with_cell(0, 3, "1,5"), "row 2 has 6 cells", "quotes"),
            (with_cell(1, 2, '"a'), "row 3, column 3", "never closed"),
            (with_cell(1, 2, '"a"b'), "row 3, column 3", "closing quote"),
            (with_cell(1, 2, "a\0b"), "NUL"),
            (with_cell(1, 2, "d"), "give 6 numbers", "model.input has 5", 'column "kind" has 4'),
            (with_cell(1, 4, "Yes"), "3 classes", '"Yes"'),
            (table([["", "cm", "", "EUR", ""], *ROWS]), "row 2", '"cm" is not a number'),
            (table(header=["site", "a", "kind", "a", "sick"]), 'two columns are called "a"'),
            (CLEAN[:-8], "row 7 has 3 cells", "cut off"),
            (CLEAN.encode("utf-16")[:-1], "UTF-16"),
            (gzip.compress(CLEAN.encode())[:-9], "cut off"),
            (b"PK\3\4workbook", "save its table as CSV"),
            (table([]), "no examples"),
            ("", "empty"),
        ]:
            with self.subTest(parts):
                self.write(content)
                self.assert_refused(self.attempt(), "data.csv", *parts)

    def test_rows_span_the_pieces_of_a_long_file(self):
        self.source["features"] = HEADER[1:4]
        rows = [[*row, '"é\r\n""' + "x" * (index % 40) + '"'] for index in range(900)
                for row in ROWS]
        self.write(table([row[:5] for row in rows]))
        expected = self.train()
        for encoding in ("utf-8", "utf-16"):
            self.write(table(rows, [*HEADER, "note"]).encode(encoding))
            np.testing.assert_equal(self.train(), expected)
        self.write(table([*rows, ROWS[0]], [*HEADER, "note"]))
        self.assert_refused(self.attempt(), "row 5402 has 5 cells")


class SilentMistakesTest(TableTest):
    def test_an_empty_cell_in_a_table_of_one_column_keeps_its_line(self):
        self.write("site,x,sick\n" + "a,-1,no\nb,1,yes\n" * 5)
        self.model["input"] = [1]
        self.train()
        text = 'x\n-1\n""\n\n  \n1\n""\n'
        self.assert_refused(self.use_model("predict", "--input", "-", stdin=text), "row 3", "empty")
        self.data["missing"] = "drop"
        self.assertEqual(self.predict(text), ["no", None, "yes", None])

    def test_init_takes_no_empty_column_for_the_clients(self):
        self.write("site,x,sick\n" + ",-1,no\n,1,yes\n" * 5)
        self.job = json.loads(self.succeed("init", "data.csv").stdout)
        self.assertIn("train: 10 examples", self.inspect())

    def test_an_output_that_is_not_a_number_has_no_class(self):
        self.data |= {"train": {"format": "npz", "path": "data.npz"}, "standardize": False}
        self.write_data(x=self.normal(6, 5), y=[0, 1] * 3, client=[0] * 6)
        np.save(self.folder / "new.npy", np.float32([[0] * 5, [0, np.nan, 0, 0, 0]]))
        for loss, units in ("sparse_categorical_crossentropy", 2), ("binary_crossentropy", 1):
            self.model["loss"], self.model["layers"][0]["units"] = loss, units
            self.train()
            result = self.use_model("predict", "--input", "new.npy")
            self.assertEqual((result.returncode, len(result.stdout.splitlines())), (2, 1))
            self.assertIn("new.npy: example 1 has no class", result.stderr)

    def test_channels_first_are_not_reshaped_to_channels_last(self):
        self.data["train"] = {"format": "npz", "path": "data.npz"}
        self.model |= {"input": [4, 4, 3], "layers": [{"type": "flatten"}, *self.model["layers"]]}
        x = self.normal(6, 4, 4, 3)
        self.write_data(x=x.transpose(0, 3, 1, 2), y=[0, 1] * 3, client=[0] * 6)
        self.assert_refused(self.attempt(), "data.npz", "another order", "transpose")
        self.write_data(x=x, y=[0, 1] * 3, client=[0] * 6)
        expected = self.train()
        for shape in (48,), (16, 3), (1, 4, 4, 3):
            self.write_data(x=x.reshape(6, *shape), y=[0, 1] * 3, client=[0] * 6)
            np.testing.assert_equal(self.train(), expected)


class EncodingsTest(TableTest):
    """Every byte of these words is a letter in Windows-1252 too."""

    TEXT = "site,x,sick\n" + "a,-1,Łódź\nb,1,Śląsk\n" * 5
    BYTES = TEXT.encode("cp1250")

    def setUp(self):
        super().setUp()
        self.model["input"] = [1]
        self.write(self.BYTES)

    def test_a_job_is_told_the_key_of_each_source(self):
        self.data["test"] = dict(self.source)
        self.assert_refused(self.attempt(), 'row 2, column "sick"', "data.train.encoding")
        self.source["encoding"] = "windows-1250"
        self.assert_refused(self.attempt(), "data.test.encoding")
        self.data["test"] = self.source
        self.train()
        self.assertEqual(self.saved_encoding()["classes"], ["Łódź", "Śląsk"])

    def test_a_byte_far_down_is_found_in_a_column_that_is_not_used(self):
        self.source["features"] = ["x"]
        text = "site,x,sick,note\n" + "a,1,no,é\nb,2,yes,é\n" * 9000
        self.write(text.encode() + b"a,1,no,\xe9")
        self.assert_refused(self.attempt(), 'row 18002, column "note"', "data.train.encoding")

    def test_a_mark_outranks_the_key(self):
        self.source["encoding"] = "windows-1250"
        for encoding in "utf-8-sig", "utf-16":
            self.write(self.TEXT.encode(encoding))
            self.train()
            self.assertEqual(self.saved_encoding()["classes"], ["Łódź", "Śląsk"])

    def test_the_last_letter_of_a_charset_with_accents_is_kept(self):
        self.source["encoding"] = "windows-1258"
        self.write(b"site,x,sick\na,1,no\nb,2,yes")
        self.train()
        self.assertEqual(self.saved_encoding()["classes"], ["no", "yes"])

    def test_init_is_told_its_option(self):
        self.assert_refused(self.sheaf("init", "data.csv"), """--source 'encoding="NAME"'""")
        job = json.loads(self.succeed("init", "data.csv", "--source", 'encoding="cp1250"').stdout)
        self.assertEqual(job["data"]["classes"], ["Łódź", "Śląsk"])
        self.assertEqual(job["data"]["train"]["encoding"], "cp1250")

    def test_a_uri_is_told_its_option(self):
        def run(options):
            self.write("(t: <sick=str[?]> -> t.sick)", "program.sheaf")
            self.write(json.dumps({"$data": f"file:data.csv?rows=2{options}"}), "value.json")
            return self.sheaf("run", "program.sheaf", "--arg", "value.json")
        self.assertIn("?encoding=NAME", run("").stderr)
        self.assertEqual(json.loads(run("&encoding=windows-1250").stdout), ["Łódź", "Śląsk"])

    def test_predict_is_told_its_option(self):
        self.write("site,town,sick\n" + "a,Łódź,no\nb,Śląsk,yes\n" * 5)
        self.model["input"] = [2]
        self.train()
        self.write("town\nŚląsk\nŁódź\n".encode("cp1250"), "new.csv")
        self.assert_refused(self.use_model("predict", "--input", "new.csv"), "--encoding NAME")
        result = self.use_model("predict", "--input", "new.csv", "--encoding", "windows-1250")
        self.assertEqual(result.stdout, '"yes"\n"no"\n')

    def test_leaf_and_the_names_of_files(self):
        users = '{"user_data": {"Łódź": {"x": [[1], [2]], "y": [0, 1]}}}'
        self.data["train"] = {"format": "leaf", "path": "leaf.json"}
        self.write(users.encode("cp1250"), "leaf.json")
        self.assert_refused(self.attempt(), "line 1, column 17", "save it as UTF-8")
        self.write(users.encode("utf-16"), "leaf.json")
        self.assertIn("Łódź 2", self.inspect())
        self.data["train"] = {"format": "csv", "path": "clients", "label": "sick"}
        self.write(self.TEXT, "clients/" + os.fsdecode(b"\xa3\xf3d\x9f.csv"))
        self.assert_refused(self.attempt(), "is not UTF-8; rename it")


class SavedDocumentsTest(TableTest):
    FILES = {"stack.json": '{\n"stack": ["resolving", "eager"]\n}\n', "value.json": '[\n"é"\n]\n',
             "program.sheaf": '# café\n(x: str[1] ->\n<x, "ü">)\n'}

    def run_program(self):
        return self.sheaf("run", "program.sheaf", "--arg", "value.json", "--stack", "stack.json")

    def test_marks_line_ends_and_encodings(self):
        self.source["features"] = HEADER[1:4]
        expected = self.inspect()
        job = json.dumps(self.job, indent=1, ensure_ascii=False)
        for encoding, end in [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]:
            with self.subTest(encoding):
                for name, text in (self.FILES | {"job.json": job}).items():
                    self.write(text.replace("\n", end).encode(encoding), name)
                self.assertEqual(self.run_program().stdout, '[["é"], "ü"]\n')
                self.assertEqual(" ".join(self.succeed("inspect", "job.json").stdout.split()),
                                 expected)

    def test_no_encoding_is_guessed(self):
        files = self.FILES | {"stack.json": '{\n"é": 1}'}
        for name, place in ("stack.json", "2:2"), ("value.json", "2:2"), ("program.sheaf", "1:6"):
            for encoding, at in ("cp1252", place), ("utf-16-le", "1:1"):
                for other, text in self.FILES.items():
                    self.write(files[name].encode(encoding) if other == name else text, other)
                self.assert_refused(self.run_program(), f"{name}:{at}", "save it as UTF-8")
        self.write('{"data": "Łódź"}'.encode("cp1250"), "job.json")
        self.assert_refused(self.sheaf("inspect", "job.json"), "job.json:1:11", "save it as UTF-8")

    def test_a_mistake_has_its_line_and_column(self):
        for text, *parts in [('{\r\n "a": 1,\r\n}', ":3:1", "no comma after the last"),
                             ('\ufeff{\n  // why\n}', ":2:3", "no comments"),
                             ("{'a': 1}", ":1:2", "double quotes")]:
            self.write(text, "job.json")
            self.assert_refused(self.sheaf("inspect", "job.json"), "job.json", *parts)
        for name in ("stack.json", "value.json"):
            for other, text in self.FILES.items():
                self.write(text.replace("]", "?") if other == name else text, other)
            self.assert_refused(self.run_program(),
                                "stack.json:2:31" if name == "stack.json" else "value.json:3:1")


if __name__ == "__main__":
    unittest.main()
