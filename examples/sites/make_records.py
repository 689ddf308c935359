#!/usr/bin/python3
"""Invents one hospital's records: make_records.py FOLDER TYPICAL_AGE"""

import csv
import math
import random
import sys
from pathlib import Path

WARD_RISKS = {"cardiology": 1.0, "general": -1.0, "surgery": 0.0}


def main() -> None:
    folder, typical_age = Path(sys.argv[1]), int(sys.argv[2])
    chance = random.Random(typical_age)
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in ("train.csv", 2000), ("test.csv", 400):
        with open(folder / name, "w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["age", "days", "ward", "outcome"])
            for _ in range(rows):
                age, days = round(chance.gauss(typical_age, 12)), chance.randint(1, 11)
                ward = chance.choice(list(WARD_RISKS))
                risk = (age - 60) / 6 + (days - 6) / 2 + WARD_RISKS[ward]
                returns = chance.random() < 1 / (1 + math.exp(-risk))
                table.writerow([age, days, ward, "readmitted" if returns else "home"])


if __name__ == "__main__":
    main()
