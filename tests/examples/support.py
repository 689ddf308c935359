"""Where the examples are, and a folder of shards for each test."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "examples" / "embedding"
BINARIES = Path(os.environ.get("SHEAF", ROOT / "build" / "sheaf")).resolve().parent / "examples"
TIMEOUT = 60


def shards(*paths):
    """Each path is TENANT/FILE#TABLE."""
    return [{"$data": path.replace("/", ":", 1)} for path in paths]


class ExampleTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        subprocess.run([sys.executable, SOURCES / "make_shards.py", self.folder], check=True)

    def sql(self, shard, statement):
        with closing(sqlite3.connect(self.folder / shard)) as database, database:
            return database.execute(statement).fetchall()

    def run_example(self, name, *arguments, **options):
        return subprocess.run([BINARIES / name, *arguments], cwd=self.folder, text=True,
                              capture_output=True, timeout=TIMEOUT, **options)

    def output_of(self, name, *arguments):
        done = self.run_example(name, *arguments)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def assert_fails(self, done, cause):
        self.assertEqual((done.returncode, len(done.stderr.splitlines())), (1, 1), done.stderr)
        self.assertIn(cause, done.stderr)
