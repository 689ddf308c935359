"""Writes visits.csv and new-visits.csv: made-up visits to five made-up clinics."""

import csv
import random
from pathlib import Path

CLINICS = {"Harbor": (38, 210), "Hillside": (61, 170), "Old Town": (55, 120), "Riverside": (45, 70),
           "São Bento": (50, 30)}  # a typical age, and the count of visits
SMOKING = {"never": 0.0, "former": 0.7, "current": 1.6}

Visit = dict[str, object]


def make_visit(rng: random.Random, clinic: str) -> Visit:
    age = min(max(round(rng.gauss(CLINICS[clinic][0], 13)), 18), 95)
    pressure = round(rng.gauss(105 + 0.4 * age, 13))
    glucose = round(rng.gauss(5.6, 0.9), 1)
    smoking = rng.choices(list(SMOKING), [5, 3, 2])[0]
    score = ((age - 50) / 18 + (pressure - 125) / 16 + (glucose - 5.6) + SMOKING[smoking]
             + rng.gauss(0, 0.3))
    return {"clinic": clinic, "age": age, "pressure": pressure,
            "glucose": "" if rng.random() < 0.03 else glucose, "smoking": smoking,
            "risk": "low" if score < -0.4 else "medium" if score < 1.6 else "high"}


def write(name: str, visits: list[Visit], columns: list[str]) -> None:
    with open(Path(__file__).with_name(name), "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(visits)


def main() -> None:
    rng = random.Random(1)
    visits = [make_visit(rng, clinic) for clinic, (_, count) in CLINICS.items()
              for _ in range(count)]
    rng.shuffle(visits)
    visits = [{"visit_id": 1001 + index, **visit} for index, visit in enumerate(visits)]
    write("visits.csv", visits, list(visits[0]))
    write("new-visits.csv", [make_visit(rng, clinic) for clinic in CLINICS],
          ["age", "pressure", "glucose", "smoking"])


if __name__ == "__main__":
    main()
