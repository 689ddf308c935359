"""Writes the synthetic data of reviews.json into the working directory.

A review is 12 of 60 words. Words below 15 praise, those from 15 to 29 blame, and a review is
favourable if it has more of the first. Each author is a client, and has favourite words.
"""

import numpy as np


def write(path: str, authors: int, rng: np.random.Generator) -> None:
    counts = rng.integers(20, 60, authors)
    habits = rng.dirichlet(np.ones(60), authors)
    x = np.concatenate([rng.choice(60, (count, 12), p=own) for count, own in zip(counts, habits)])
    client = np.repeat([f"author {number}" for number in range(authors)], counts)
    praise, blame = (x < 15).sum(1), ((x >= 15) & (x < 30)).sum(1)
    clear = praise != blame
    np.savez_compressed(path, x=x[clear].astype(np.uint8), y=(praise > blame)[clear],
                        client=client[clear])


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    write("reviews-train.npz", 20, generator)
    write("reviews-test.npz", 6, generator)
