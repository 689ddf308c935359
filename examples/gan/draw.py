"""Draws a grid of a trained generator's samples, which must be grey images from 0 to 255."""

import argparse
import json
import random
import struct
import subprocess
import sys
import zlib
from pathlib import Path

ROWS, COLUMNS = 8, 16
Image = list[list[float]]


def sample(sheaf: str, job: Path, weights: Path) -> list[Image]:
    size, = json.loads(job.read_text())["model"]["generator"]["input"]
    chance = random.Random(0)
    noise = [[chance.gauss(0, 1) for _ in range(size)] for _ in range(ROWS * COLUMNS)]
    done = subprocess.run([sheaf, "predict", job, "--weights", weights, "--input", "-"],
                          input=json.dumps(noise), stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return [json.loads(line) for line in done.stdout.splitlines()]


def tile(images: list[Image]) -> list[bytes]:
    return [bytes(min(255, max(0, round(pixel))) for part in parts for pixel in part)
            for first in range(0, len(images), COLUMNS)
            for parts in zip(*images[first:first + COLUMNS])]


def png(lines: list[bytes]) -> bytes:
    def chunk(content: bytes) -> bytes:
        check = struct.pack(">I", zlib.crc32(content))
        return struct.pack(">I", len(content) - 4) + content + check
    header = struct.pack(">IIBBBBB", len(lines[0]), len(lines), 8, 0, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + line for line in lines))
    chunks = [b"IHDR" + header, b"IDAT" + pixels, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "job", "weights", "picture":
        parser.add_argument(name, type=Path)
    parser.add_argument("--sheaf", default=f"{Path(__file__).parent}/../../build/sheaf")
    given = parser.parse_args()
    given.picture.write_bytes(png(tile(sample(given.sheaf, given.job, given.weights))))


if __name__ == "__main__":
    main()
