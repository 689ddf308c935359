"""The tree itself: which folder may include which, and that the docs' links lead somewhere."""

import re
import unittest
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ["sheaf", "base", "actors", "values", "kernels", "computations", "compiler",
          "serialization", "importers", "executors", "transports", "datasets", "learning", "jobs",
          "cli"]
# Those in one string are parts of one thing, and may include each other.
SUBFOLDERS = {"learning": [".", "models layers programs", "privacy", "aggregation", "algorithms"],
              "jobs": [".", "training", "prediction", "report", "output", "init"]}
REMOTE = ("serialization/protobuf/", "importers/", "transports/")
# No library has MPI, and no other host launches ranks, so what the launcher needs is not public.
MPI_LAUNCHER = "cli/mpi/"
LAUNCHERS_HEADERS = ("transports/mpi/ranks.h", "datasets/uris/register_schemes.h")
IMPORTED_MODEL = "learning/models/onnx_network.c"
DECLARATION = r"^(?:typedef )?(?:struct|enum|union) (sheaf_\w+) \{|^\w[\w *]*?\b(sheaf_\w+)\("


def includes(folder):
    """Yields each source's path, with each of Sheaf's headers that it includes."""
    for source in sorted((ROOT / folder).rglob("*.[ch]")):
        for header in re.findall(r'^#include ["<](\w+/[^">]+)', source.read_text(), re.MULTILINE):
            if header.split("/")[0] in LAYERS:
                yield str(source.relative_to(ROOT)), header


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


class LayoutTest(unittest.TestCase):
    def assert_includes(self, folder, allowed):
        found = list(includes(folder))
        self.assertTrue(found, folder)
        self.assertEqual([pair for pair in found if not allowed(*pair)], [])

    def test_a_folder_includes_only_those_above_it(self):
        for rank, layer in enumerate(LAYERS):
            self.assert_includes("include" if layer == "sheaf" else layer,
                                 lambda _, header: header.split("/")[0] in LAYERS[:rank + 1])

    def test_so_does_a_subfolder(self):
        for layer, order in SUBFOLDERS.items():
            ranks = {Path(layer, name): rank for rank, names in enumerate(order)
                     for name in names.split()}
            self.assert_includes(layer, lambda source, header: not header.startswith(layer)
                                 or ranks[Path(header).parent] <= ranks[Path(source).parent])

    def test_only_the_remote_library_uses_its_own_headers(self):
        for layer in LAYERS[1:]:
            self.assert_includes(layer, lambda source, header: not header.startswith(REMOTE)
                                 or source.startswith((*REMOTE, MPI_LAUNCHER, IMPORTED_MODEL)))

    def test_the_importers_toolkit_knows_no_format(self):
        self.assert_includes("importers/common", lambda _, header: not header.startswith(REMOTE)
                             or header.startswith("importers/common/"))
        for source in (ROOT / "importers/common").iterdir():
            self.assertNotRegex(source.read_text(), r"#include <protobuf|\bsheaf_tf_|Sheaf__")

    def test_the_command_and_the_examples_use_the_public_api(self):
        self.assert_includes("cli", lambda source, header: header.startswith(("sheaf/", "cli/"))
                             or (source.startswith(MPI_LAUNCHER) and header in LAUNCHERS_HEADERS))
        self.assert_includes("plugins", lambda _, header: header.startswith("sheaf/"))
        self.assert_includes("python", lambda _, header: header.startswith("sheaf/"))
        self.assert_includes("examples", lambda _, header: header.startswith("sheaf/"))

    def test_so_do_the_policy_executors(self):
        self.assert_includes("executors/policies", lambda _, header: header.startswith("sheaf/")
                             or header == "executors/policies/policies.h")

    def test_no_two_headers_give_one_name_to_different_things(self):
        """A struct may be named ahead of its body, so only bodies and functions count."""
        declared = defaultdict(set)
        for layer in "include", *LAYERS[1:]:
            for header in (ROOT / layer).rglob("*.h"):
                for names in re.findall(DECLARATION, header.read_text(), re.MULTILINE):
                    declared["".join(names)].add(str(header.relative_to(ROOT)))
        self.assertIn("sheaf_runtime_create", declared)
        self.assertEqual({name: where for name, where in declared.items() if len(where) > 1}, {})

    def test_links_in_the_docs_lead_somewhere(self):
        broken, count = [], 0
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")]:
            prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
                target, count = page.parent / path if path else page, count + 1
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.name}: {path}#{anchor}")
        self.assertGreater(count, 0)
        self.assertEqual(broken, [])
