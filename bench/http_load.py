#!/usr/bin/python3
"""Loads the HTTP example with wrk on loopback. Run `make examples` first."""

import argparse
import re
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONNECTIONS = 256
MOST_GROWTH = 1.1


def peak_mebibytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def measure(pid: int, address: str, token: str, seconds: int) -> bool:
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s",
               "-s", str(ROOT / "bench" / "http_load.lua"), "-H", f"Authorization: Bearer {token}",
               f"http://{address}/queries/by_city"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        time.sleep(seconds / 3)
        early = peak_mebibytes(pid)
        answered, refused, failed = map(int, wrk.communicate()[0].splitlines()[-1].split())
    late = peak_mebibytes(pid)
    print(f"{CONNECTIONS} connections for {seconds} s: {answered} answered, {refused} refused")
    print(f"requests lost or failed: {failed} (at most 0)")
    print(f"peak memory: {early:.1f} MiB after a third of the time, {late:.1f} MiB at the end, "
          f"{late / early:.2f} times as much (at most {MOST_GROWTH})")
    return answered > 0 and not failed and late <= MOST_GROWTH * early


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--server", default=str(ROOT / "build" / "examples" / "server"))
    options = parser.parse_args()
    tokens = {name: secrets.token_hex() for name in ("ACME_TOKEN", "GLOBEX_TOKEN")}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, ROOT / "examples" / "embedding" / "make_shards.py", folder],
                       check=True)
        with subprocess.Popen([options.server, folder], env=tokens, stdout=subprocess.PIPE,
                              text=True) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().split()[-1]
                met = measure(server.pid, address, tokens["ACME_TOKEN"], options.seconds)
            finally:
                server.terminate()
    return 0 if met and server.returncode == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
