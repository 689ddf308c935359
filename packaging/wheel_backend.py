"""Packs the Python package: wheel_backend.py BUILD. It is also the backend that pip builds with.

The wheel has the command, Sheaf's libraries and those that they link, apart from the C library.
The latter get names of their own, or else the first OpenSSL or libuv that a process loaded would
serve both Sheaf and Python's other modules.
"""

import base64
import hashlib
import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = re.findall(r'SHEAF_VERSION "(.*)"', (ROOT / "include/sheaf/base.h").read_text())[0]
NAME = f"sheaf-{VERSION}"
C_LIBRARY = re.compile(r"ld-|lib(c|m|mvec|dl|rt|pthread|gcc_s)\.so")
# libpq would bring Kerberos, LDAP and another TLS library, so it is left to the system.
LINKS_TO_SYSTEM = "libsheaf-postgres-plugin.so"

COMMAND = """#!python
import importlib.util, os, signal, sys

command = os.path.join(os.path.dirname(importlib.util.find_spec("sheaf").origin), "lib", "sheaf")
for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
    signal.signal(ignored_by_python, signal.SIG_DFL)
os.execv(command, [command, *sys.argv[1:]])
"""


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def metadata() -> str:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = ["Metadata-Version: 2.2", f"Name: {project['name']}", f"Version: {VERSION}",
             f"Summary: {project['description']}", f"Requires-Python: {project['requires-python']}",
             "Description-Content-Type: text/markdown",
             *(f"Requires-Dist: {need}" for need in project["dependencies"])]
    for extra, needs in project["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}",
                  *(f'Requires-Dist: {need}; extra == "{extra}"' for need in needs)]
    return "\n".join([*lines, "", (ROOT / project["readme"]).read_text("utf-8")])


def linked_libraries(binaries: list[Path]) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", *binaries))
    return {name: Path(path) for name, path in found
            if not C_LIBRARY.match(name) and not name.startswith("libsheaf")}


def copy_licence(library: Path, folder: Path) -> None:
    """Only Debian and its like say where a library's licence is."""
    if not shutil.which("dpkg-query"):
        return
    owners = subprocess.run(["dpkg-query", "--search", f"*/{library.resolve().name}"],
                            capture_output=True, text=True).stdout
    for package in re.findall(r"^[^:\s]+", owners, re.MULTILINE):
        if (licence := Path("/usr/share/doc", package, "copyright")).exists():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(licence, folder / package)


def place(binary: Path, copy: Path, folder: Path, renamed: dict[str, str]) -> None:
    """Copies a binary, which is to find its libraries in `folder`."""
    output_of("strip", "--strip-debug", "-o", copy, binary)
    copy.chmod(0o755)
    for needed in output_of("patchelf", "--print-needed", copy).split():
        if needed in renamed:
            output_of("patchelf", "--replace-needed", needed, renamed[needed], copy)
    if copy.name in renamed.values():
        output_of("patchelf", "--set-soname", copy.name, copy)
    # Unlike a run path, this kind comes before LD_LIBRARY_PATH, which may have another Sheaf.
    output_of("patchelf", "--force-rpath", "--set-rpath",
              f"$ORIGIN/{os.path.relpath(folder, copy.parent)}", copy)


def lay_out(build: Path, tree: Path, tag: str) -> None:
    package, info = tree / "sheaf", tree / f"{NAME}.dist-info"
    shutil.copytree(ROOT / "python/sheaf", package, ignore=shutil.ignore_patterns("__pycache__"))
    scripts, lib = tree / f"{NAME}.data/scripts", package / "lib"
    for folder in info, scripts, lib:
        folder.mkdir(parents=True)
    own = [build / "sheaf", *build.glob(f"libsheaf*.so.{VERSION.split('.')[0]}"),
           *build.glob("libsheaf-*-plugin.so")]
    others = linked_libraries([path for path in own if path.name != LINKS_TO_SYSTEM])
    renamed = {name: name.replace(".so", f"-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.so")
               for name, path in others.items()}
    for name, path in {**others, **{path.name: path for path in own}}.items():
        place(path, lib / renamed.get(name, name), lib, renamed)
    place(build / "python/sheaf/_native.abi3.so", package / "_native.abi3.so", lib, renamed)
    for path in others.values():
        copy_licence(path, info / "licenses")
    (scripts / "sheaf").write_text(COMMAND)
    (scripts / "sheaf").chmod(0o755)
    (info / "METADATA").write_text(metadata(), "utf-8")
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: sheaf\nRoot-Is-Purelib: false\nTag: {tag}\n")


def add(archive: zipfile.ZipFile, name: str, content: bytes, is_executable: bool) -> str:
    """Gives the file's line of the record."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (0o100755 if is_executable else 0o100644) << 16
    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def pack(build: Path) -> Path:
    glibc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    tag = f"cp311-abi3-manylinux_{'_'.join(re.findall('[0-9]+', glibc)[:2])}_{platform.machine()}"
    for earlier in build.glob("sheaf-*.whl"):
        earlier.unlink()
    wheel, record = build / f"{NAME}-{tag}.whl", f"{NAME}.dist-info/RECORD"
    with tempfile.TemporaryDirectory() as tree:
        lay_out(build, Path(tree), tag)
        with zipfile.ZipFile(wheel, "w") as archive:
            files = sorted(filter(Path.is_file, Path(tree).rglob("*")))
            lines = [add(archive, str(path.relative_to(tree)), path.read_bytes(),
                         bool(path.stat().st_mode & 0o100)) for path in files]
            add(archive, record, "".join([*lines, f"{record},,\n"]).encode(), False)
    return wheel


def make(goal: str) -> Path:
    """Gives the folder of the result."""
    command = ["make", "--silent", "BUILD=build", f"PYTHON={sys.executable}", goal]
    if not shutil.which("make") or subprocess.run(command, cwd=ROOT).returncode:
        sys.exit("Sheaf could not be built. It needs a C compiler, make, patchelf and some "
                 "libraries; on Debian, `scripts/setup build wheel` in a clone installs them.")
    return ROOT / "build"


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    wheel, = make("wheel").glob("sheaf-*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name, content = f"{NAME}.tar.gz", metadata().encode()
    with tarfile.open(make("dist") / name) as sources, \
            tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
        for entry in sources:
            if entry.name != f"{NAME}/PKG-INFO":
                archive.addfile(entry, sources.extractfile(entry) if entry.isfile() else None)
        entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return name


if __name__ == "__main__":
    if not shutil.which("patchelf"):
        sys.exit("the wheel needs patchelf; on Debian, `make setup wheel` installs it")
    print(pack(Path(sys.argv[1])))
