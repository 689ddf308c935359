"""An installation, as a user meets it: the one under $SHEAF_PREFIX, or else a fresh one."""

import gzip
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHEAF", ROOT / "build" / "sheaf")).resolve().parent
C = ["cc", "-x", "c", "-std=c11"]
CXX = ["c++", "-x", "c++", "-std=c++11"]
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]


def run(*command, cwd=None, **variables):
    inherited = {name: value for name, value in os.environ.items()
                 if name not in ("MAKEFLAGS", "PREFIX", "LIBDIR", "DESTDIR")}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env={**inherited, **variables},
                          capture_output=True, text=True, timeout=500)
    if done.returncode:
        raise AssertionError(f"{command}: {done.stdout}{done.stderr}")
    return done.stdout


def make(*arguments):
    run("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments)


def needed(binary):
    return set(re.findall(r"\(NEEDED\).*\[(lib\S+?|ld\S+?)\.so", run("readelf", "-d", binary)))


def symbols(library, which):
    return run("nm", "--dynamic", which, "--format=just-symbols", library).split()


def write_job(folder):
    """Two classes, told apart by which of two features is lit."""
    labels = [row % 2 for row in range(40)]
    features = bytes(lit for label in labels for lit in (label, 1 - label))
    (folder / "x").write_bytes(struct.pack(">HBBII", 0, 8, 2, 40, 2) + features)
    (folder / "y").write_bytes(struct.pack(">HBBI", 0, 8, 1, 40) + bytes(labels))
    (folder / "job.json").write_text(json.dumps({
        "rounds": 5,
        "data": {"train": {"format": "idx", "x": "x", "y": "y"},
                 "partition": {"kind": "iid", "clients": 4}},
        "model": {"input": [2], "layers": [{"type": "dense", "units": 2}],
                  "loss": "sparse_categorical_crossentropy"},
        "client": {"optimizer": {"name": "sgd", "learning_rate": 1.0}, "batch_size": 2},
    }))


class InstallationTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prefix = Path(os.environ.get("SHEAF_PREFIX", cls.folder / "prefix"))
        if "SHEAF_PREFIX" not in os.environ:
            make("install", f"PREFIX={cls.prefix}")
        cls.sheaf = cls.prefix / "bin" / "sheaf"
        cls.libdir = next(cls.prefix.rglob("libsheaf.so")).parent
        cls.headers = sorted((cls.prefix / "include" / "sheaf").iterdir())
        shutil.copy(Path(__file__).with_name("host.c"), cls.folder)
        write_job(cls.folder)

    def pkg_config(self, *arguments):
        return run("pkg-config", *arguments, PKG_CONFIG_PATH=f"{self.libdir}/pkgconfig").split()

    def assert_host_runs(self, compiler, flags, **variables):
        run(*compiler, *STRICT, "host.c", "-o", "host", *flags, cwd=self.folder)
        self.assertEqual(run("./host", cwd=self.folder, **variables), "42\n")

    def test_hosts_link_the_shared_library(self):
        for compiler in C, CXX:
            self.assert_host_runs(compiler, self.pkg_config("--cflags", "--libs", "sheaf"),
                                  LD_LIBRARY_PATH=str(self.libdir))
            self.assertIn("libsheaf", needed(self.folder / "host"))

    def test_hosts_link_the_static_libraries(self):
        hosts = (C, "sheaf"), (CXX, "sheaf"), ([*C, "-DLEARNING"], "sheaf-learning"), (
            [*CXX, "-DREMOTE"], "sheaf-remote")
        for compiler, package in hosts:
            flags = [re.sub(r"^-l(sheaf.*)", r"-l:lib\1.a", flag)
                     for flag in self.pkg_config("--static", "--cflags", "--libs", package)]
            self.assert_host_runs(compiler, flags)
            self.assertNotIn("libsheaf", needed(self.folder / "host"))

    def test_the_command_and_the_shared_libraries_train_alike(self):
        run(self.sheaf, "train", "job.json", "--out", "out", cwd=self.folder)
        last = json.loads((self.folder / "out" / "metrics.jsonl").read_text().splitlines()[-1])
        self.assertEqual((last["round"], last["train"]["accuracy"]), (5, 1))
        self.assert_host_runs([*C, "-DLEARNING"],
                              self.pkg_config("--cflags", "--libs", "sheaf-learning"),
                              LD_LIBRARY_PATH=str(self.libdir))
        self.assertEqual((self.folder / "host.safetensors").read_bytes(),
                         (self.folder / "out" / "model.safetensors").read_bytes())

    def test_the_schemas_are_there(self):
        for name in "job", "stack":
            schema = json.loads((self.prefix / f"share/sheaf/{name}.schema.json").read_text())
            self.assertEqual(schema["title"], f"Sheaf {name}")

    def test_each_header_compiles_alone(self):
        for compiler in C, CXX:
            run(*compiler, *STRICT, "-fsyntax-only", *self.pkg_config("--cflags", "sheaf"),
                *self.headers)

    def test_there_is_one_version(self):
        version = run(self.sheaf, "--version").split()[1]
        self.assertEqual(self.pkg_config("--modversion", "sheaf", "sheaf-learning", "sheaf-remote"),
                         [version] * 3)
        self.assertEqual((self.libdir / "libsheaf.so").resolve().name, f"libsheaf.so.{version}")

    def test_the_private_exports_are_what_the_companions_need(self):
        companions = [self.libdir / f"libsheaf-{name}.so" for name in ("learning", "remote")]
        exports = [name for library in (self.libdir / "libsheaf.so", *companions)
                   for name in symbols(library, "--defined-only")]
        self.assertEqual([name for name in exports if not name.startswith("sheaf_")], [])
        self.assertEqual({name.replace("@@", "@") for name in exports if "@sheaf_private" in name},
                         {name for library in companions
                          for name in symbols(library, "--undefined-only")
                          if "@sheaf_private" in name})

    def test_the_core_links_little(self):
        self.assertEqual(needed(self.libdir / "libsheaf.so") - {"libc", "libm"},
                         {"libuv", "libjansson"})

    def test_no_thread_is_started_for_openblas_and_the_hosts_own_is_left_alone(self):
        for threads_of_host in [], [3]:
            version = run(sys.executable, Path(__file__).with_name("guest.py"),
                          self.libdir / "libsheaf.so", *threads_of_host, OPENBLAS_NUM_THREADS="2")
            self.assertEqual(version.split(), self.pkg_config("--modversion", "sheaf"))

    def test_the_command_starts_in_little_address_space(self):
        self.assertRegex(run("sh", "-c", 'ulimit -v 100000 && exec timeout 60 "$0" --version',
                             self.sheaf, OPENBLAS_NUM_THREADS="2"), "^sheaf ")

    def test_the_libraries_find_each_other(self):
        for name in "learning", "remote":
            run(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])",
                self.libdir / f"libsheaf-{name}.so", LD_LIBRARY_PATH="")

    def test_cmake_finds_an_installation_that_was_moved(self):
        moved = shutil.copytree(self.prefix, self.folder / "moved prefix", symlinks=True)
        build = self.folder / "cmake"
        configure = "cmake", "-S", Path(__file__).parent, "-B", build
        run(*configure, f"-DCMAKE_PREFIX_PATH={moved}", "-DWANTED=1.0", "-DPART=learning")
        run("cmake", "--build", build)
        self.assertEqual(run(build / "host", cwd=self.folder, LD_LIBRARY_PATH=""), "42\n")
        self.assertIn(str(moved), run("readelf", "-d", build / "host"))
        with self.assertRaisesRegex(AssertionError, "Sheaf has no lerning"):
            run(*configure, "-DPART=lerning")
        for version in "0.9", "1.999", "2", "0.5...<1":
            with self.assertRaisesRegex(AssertionError, "requested version"):
                run(*configure, f"-DWANTED={version}", "-DPART=remote")

    def test_the_manual_has_every_command_and_option(self):
        page = next(self.prefix.rglob("sheaf.1*"))
        content = gzip.decompress(page.read_bytes()) if page.suffix == ".gz" else page.read_bytes()
        manual = content.decode().replace("\\-", "-")
        sections = {part.split()[1] if part.startswith("sheaf ") else part.split()[0]:
                    set(re.findall(r"^\.TP\n\.B\w? (--[\w-]+)", part, re.MULTILINE))
                    for part in re.split(r"^\.S[HS] ", manual, flags=re.MULTILINE)}
        commands = re.findall(r"^  (\w+) ", run(self.sheaf, "--help"), re.MULTILINE)
        self.assertEqual(set(commands), set(filter(str.islower, sections)))
        for command in commands:
            options = re.findall(r"^  (--[\w-]+)", run(self.sheaf, command, "--help"), re.MULTILINE)
            shared = sections["OPTIONS"] if command not in ("check", "init") else set()
            self.assertEqual(set(options), sections[command] | shared, command)


class WithoutOpenMpiTest(unittest.TestCase):
    def test_all_else_is_built(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        plan = "make", "-C", ROOT, "--dry-run", f"BUILD={folder}/build"
        path = f"{folder}:{os.environ['PATH']}"
        for another_mpi_or_no_headers in "exit 1", f"echo {folder}":
            (folder / "mpicc").write_text(f"#!/bin/sh\n{another_mpi_or_no_headers}\n")
            (folder / "mpicc").chmod(0o755)
            self.assertNotIn("sheaf-mpi", run(*plan, "all", "install", PATH=path))
            with self.assertRaisesRegex(AssertionError, "needs Open MPI"):
                run(*plan, "install", "WITH_MPI=1", PATH=path)


class UninstallTest(unittest.TestCase):
    def test_removes_what_was_installed_and_no_more(self):
        stage = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" stage")))
        prefix = stage / "opt" / "sheaf"
        places = [f"DESTDIR={stage}", "PREFIX=/opt/sheaf", "LIBDIR=/opt/sheaf/lib64"]
        make("install", *places)
        self.assertIn("prefix=/opt/sheaf\nlibdir=${prefix}/lib64\n",
                      (prefix / "lib64" / "pkgconfig" / "sheaf.pc").read_text())
        others = {prefix / "include" / "sheaf" / "mine.h", prefix / "lib64" / "libsheaf-mine.so"}
        for path in others:
            path.touch()
        make("uninstall", *places)
        self.assertEqual({path for path in stage.rglob("*") if not path.is_dir()}, others)
