"""The README's snippets run, and what any page names exists."""

import re
import subprocess
import unittest
from pathlib import Path

from support import ROOT, SANITIZED, SHEAF, TIMEOUT, CommandTest

PAGES = {str(page.relative_to(ROOT)): page.read_text().replace("\\\n", " ")
         for pattern in ("*.md", "docs/*.md", "examples/**/*.md") for page in ROOT.glob(pattern)}
FOLDERS = ("include|base|actors|values|kernels|computations|compiler|serialization|importers|"
           "executors|transports|datasets|learning|jobs|cli|plugins|tests|"
           "examples|bench|docs|scripts|packaging")
HOST = """
#include <sheaf/sheaf.h>
int main(void) {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_computation *program;
    sheaf_value *x, *mean;
    %s
    return *(const float *)sheaf_value_elements(sheaf_value_item(mean, 0)) != 3;
}
"""


def blocks(page, language):
    found = re.findall(r"```(\w*)\n(.*?)```", PAGES[page], re.DOTALL)
    return [text for kind, text in found if kind == language]


def mentions(pattern):
    return [(page, match) for page, text in PAGES.items() for match in re.findall(pattern, text)]


def c_sources(*folders):
    return "".join(path.read_text() for folder in folders
                   for path in (ROOT / folder).rglob("*.[ch]"))


class ReadmeTest(CommandTest):
    def test_the_program_runs_as_shown_and_on_the_stack(self):
        (self.folder / "examples").symlink_to(ROOT / "examples")
        (self.folder / "build").symlink_to(Path(SHEAF).parent)
        (self.folder / "stack.json").write_text(*blocks("README.md", "json"))
        self.assertEqual(blocks("README.md", ""),
                         [(ROOT / "examples/programs/mean.sheaf").read_text()])
        command, comment = blocks("README.md", "sh")[1].split("#")
        for line in command, command + "--stack stack.json":
            printed = subprocess.check_output(line, shell=True, cwd=self.folder, text=True,
                                              timeout=TIMEOUT)
            self.assertEqual(printed.split(), comment.split()[-1:])

    @unittest.skipIf(SANITIZED, "it releases nothing")
    def test_the_embedding_gives_the_mean(self):
        (self.folder / "host.c").write_text(HOST % tuple(blocks("README.md", "c")))
        subprocess.run(["cc", "-Werror", "-Wno-unused-result", "-I", ROOT / "include", "host.c",
                        Path(SHEAF).with_name("libsheaf.a"), "-luv", "-ljansson",
                        "-lm"], cwd=self.folder, check=True)
        subprocess.run([self.folder / "a.out"], check=True, timeout=TIMEOUT)


class NamesTest(CommandTest):
    def assert_all(self, found, exists):
        self.assertTrue(found)
        self.assertEqual([(page, name) for page, name in found if not exists(name)], [])

    def test_files(self):
        path = rf"(?<![\w/.:-])(?:{FOLDERS})/[\w/.-]*[\w/]"
        placeholder = re.compile(r"/[A-Z]+(/|\.c$|$)")
        self.assert_all(mentions(path),
                        lambda name: (ROOT / name).exists() or placeholder.search(name))

    def test_functions_and_types(self):
        known = set(re.findall(r"\w+", c_sources("include", "executors", "transports", "datasets",
                                                 "computations", "learning", "jobs")))
        self.assert_all(mentions(r"(?<![\w/])sheaf_[a-z_]*[a-z]\b"), known.__contains__)

    def test_options(self):
        found = [(page, (command, option))
                 for page, (command, rest) in mentions(r"\bsheaf(?:-mpi)? (\w+) ([^`#|\n]*)")
                 for option in re.findall(r"--[\w-]+", rest)]
        helps = {command: re.findall(r"--[\w-]+", self.succeed(command, "--help").stdout)
                 for command in {command for _, (command, _) in found}}
        self.assert_all(found, lambda use: use[1] in ["--help", *helps[use[0]]])

    def test_every_key_and_kind_of_a_job_is_in_the_manual(self):
        table = (ROOT / "serialization/json/job_keys.c").read_text().split("\n};")[0]
        words = re.findall(r'"(\w+)"', re.sub(r'\{"[^"]*"|/\*.*', "", table))
        known = {word for page, word in mentions(r'[`".](\w+)(?=[`".])') if "docs/" in page}
        self.assert_all([("job_keys.c", word) for word in words], known.__contains__)

    def test_code_to_copy(self):
        source = c_sources("computations/ops", "learning/algorithms")
        lines = [("CONTRIBUTING.md", line.strip())
                 for block in blocks("CONTRIBUTING.md", "c") for line in block.splitlines()]
        self.assert_all(lines, source.__contains__)

    def test_the_indexes_are_whole(self):
        self.assert_all([("README.md", page) for page in PAGES if page.startswith("docs/")],
                        lambda page: f"({page})" in PAGES["README.md"])
        self.assert_all([("examples/README.md", path.name) for path in ROOT.glob("examples/*/")
                         if path.is_dir()],
                        lambda folder: f"({folder})" in PAGES["examples/README.md"])


if __name__ == "__main__":
    unittest.main()
