"""The folders of learning/ include one another in one direction."""

import re
import unittest
from pathlib import Path

LEARNING = Path(__file__).resolve().parents[2] / "learning"
# Each includes only those before it. "." is the files at the top, which all of them share.
FOLDERS = [".", "formats", "models", "layers", "programs", "gan", "networks", "sites", "data",
           "privacy", "aggregation", "rounds", "algorithms", "jobs", "drafting", "training",
           "report", "output"]


class FoldersTest(unittest.TestCase):
    def test_a_folder_includes_only_those_before_it(self):
        def rank(path):
            return FOLDERS.index(str(Path(path).parent))

        includes = [(str(source.relative_to(LEARNING)), header)
                    for source in LEARNING.rglob("*.[ch]")
                    for header in re.findall(r'#include "learning/(.*)"', source.read_text())]
        self.assertTrue(includes)
        self.assertEqual([pair for pair in includes if rank(pair[1]) > rank(pair[0])], [])
