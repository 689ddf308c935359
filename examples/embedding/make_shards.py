"""Writes the server's made-up sales, FOLDER/{acme,globex}/{east,west}.db, and its stack file."""

import argparse
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

CITIES = {"acme": ["Lyon", "Oslo", "Zürich"], "globex": ["L'Aquila", "Lyon", "Porto"]}
ROWS = 600


def make_sale(cities: list[str], dice: random.Random) -> tuple[str, int, float, float]:
    units, discount = dice.randint(1, 9), dice.randint(0, 8) / 2
    return dice.choice(cities), units, discount, 12 * units - discount + dice.randint(-4, 4) / 4


def write_shard(path: Path, cities: list[str], dice: random.Random) -> None:
    rows = [make_sale(cities, dice) for _ in range(ROWS)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DROP TABLE IF EXISTS sales")
        database.execute(
            "CREATE TABLE sales (city TEXT, units INTEGER, discount REAL, amount REAL)")
        database.executemany("INSERT INTO sales VALUES (?, ?, ?, ?)", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    dice = random.Random(0)
    for tenant, cities in CITIES.items():
        for shard in ("east", "west"):
            write_shard(folder / tenant / f"{shard}.db", cities, dice)
    shutil.copy(Path(__file__).parent / "server" / "stack.json", folder)


if __name__ == "__main__":
    main()
