"""The help, its examples, and what a mistake in a command line is answered with."""

import re
import shlex
import signal
import subprocess
import unittest

from support import ROOT, CommandTest, strict_json

JOB = "examples/jobs/reviews.json"
PROGRAM = "examples/programs/histogram.sheaf"
TABLE = "examples/tables/visits.csv"


class UsageTest(CommandTest):
    def setUp(self):
        super().setUp()
        (self.folder / "examples").symlink_to(ROOT / "examples")

    def examples_in(self, *arguments):
        shown = self.succeed(*arguments).stdout.partition("\nexample")[2].replace("\\\n", "")
        return [shlex.split(line)[1:] for line in shown.splitlines()[1:]]

    def serve_briefly(self, words):
        on_a_free_port = [re.sub(r":\d+$", ":0", word) for word in words]
        with self.start(*on_a_free_port, stdout=subprocess.PIPE, text=True) as worker:
            ready = worker.stdout.readline()
            worker.send_signal(signal.SIGTERM)
        self.assertRegex(ready, r"^listening on \S+:\d+")
        self.assertEqual(worker.returncode, 0)

    def test_every_command_has_an_example_that_works(self):
        commands = re.findall(r"^  (\w+) ", self.succeed("--help").stdout, re.MULTILINE)
        self.assertLessEqual({"train", "eval", "predict", "run", "check", "serve"}, set(commands))
        for command in reversed(commands):  # so that `predict` finds nothing that `train` left
            with self.subTest(command):
                examples = self.examples_in(command, "--help")
                self.assertEqual(examples[-1][0], command)
                for words in examples:
                    self.serve_briefly(words) if command == "serve" else self.succeed(*words)
        self.assertEqual(self.examples_in("--help"), self.examples_in("train", "--help"))

    def test_other_ways_to_ask(self):
        self.assertEqual(self.succeed("help", "eval").stdout, self.succeed("eval", "-h").stdout)
        self.assertEqual(self.succeed("help").stdout, self.succeed("-h").stdout)
        self.assertRegex(self.succeed("--version").stdout, r"^sheaf \d+\.\d+\.\d+\n$")

    def test_repeats_keep_their_order_among_other_options(self):
        self.succeed("train", JOB, "--set", "rounds=5", "--out", "out", "--set", "rounds=3",
                     "--threads", "1", "--set", "rounds=2", "--set", "cohort.size=4")
        lines = (self.folder / "out/metrics.jsonl").read_text().splitlines()
        self.assertEqual([strict_json(line)["clients"] for line in lines], [4, 4])

    def test_a_mistake_is_told_what_to_do_before_any_work(self):
        for line, *parts in [
            ("", "no command", "sheaf --help"),
            (f"trian {JOB}", "trian is not a command", "train, eval"),
            (f"--threads 2 train {JOB}", "--threads is not a command", "start with"),
            ("init", "needs DATA", "sheaf init --help"),
            (f"train {JOB} --output out", "no option --output", "--out, ", "sheaf train --help"),
            (f"train {JOB} --emit --resume", "--resume only with --out"),
            (f"train {JOB} --out out --trace no/trace.json", "no folder no/", "make it"),
            (f"train {JOB} --out out --threads 4k", "--threads", "digits", "4k"),
            (f"eval {JOB} --weights examples", "is a folder", "model.safetensors"),
            (f"init {TABLE} --out examples", "exists already", "another --out"),
            (f"init {TABLE} --out no/job.json", "no folder no/"),
            (f"run {PROGRAM} --arg [1,2]", "[1,2]: no such file", "- for --arg"),
            ("run 1+2", "1+2: no such file", "- for PROGRAM"),
            ("run - --stack -", "PROGRAM", "--stack"),
        ]:
            with self.subTest(line):
                self.assert_refused(self.sheaf(*line.split()), *parts)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["examples"])


if __name__ == "__main__":
    unittest.main()
