"""Writes made-up sales for the SQLite examples: FOLDER/{acme,globex}/{east,west}.db."""

import argparse
import random
import sqlite3
from contextlib import closing
from pathlib import Path

CITIES = {"acme": ["Lyon", "Oslo", "Zürich"], "globex": ["L'Aquila", "Lyon", "Porto"]}
ROWS = 600


def write_shard(path: Path, cities: list[str], dice: random.Random) -> None:
    rows = [(dice.choice(cities), dice.randint(1, 9), dice.randint(1, 400) / 4)
            for _ in range(ROWS)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DROP TABLE IF EXISTS sales")
        database.execute("CREATE TABLE sales (city TEXT, units INTEGER, amount REAL)")
        database.executemany("INSERT INTO sales VALUES (?, ?, ?)", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    dice = random.Random(0)
    for tenant, cities in CITIES.items():
        for shard in ("east", "west"):
            write_shard(folder / tenant / f"{shard}.db", cities, dice)


if __name__ == "__main__":
    main()
