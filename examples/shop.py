"""Writes a small made-up shop as a SQLite database, and churn examples for it: python examples/shop.py FOLDER"""

import csv
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

START, DAYS, HORIZON = np.datetime64("2024-01-01"), 720, 60
TABLES = """
CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, city TEXT, age INTEGER);
CREATE TABLE products (product_id INTEGER PRIMARY KEY, department TEXT, price REAL);
CREATE TABLE orders (
    order_id INTEGER PRIMARY KEY,
    customer_id INTEGER REFERENCES customers,
    product_id INTEGER REFERENCES products,
    placed_at DATETIME,
    quantity INTEGER
);
"""


def generate(customers=1000, products=60, seed=0):
    """Each customer orders at a pace of their own, and often leaves after buying from the poor department."""
    rng = np.random.default_rng(seed)
    departments = rng.choice(["books", "garden", "shoes", "toys", "gadgets"], products)
    rows = {
        "customers": [
            (i, str(rng.choice(["Lima", "Oslo", "Pune"])), int(rng.integers(18, 80)))
            for i in range(customers)
        ],
        "products": [(i, str(name), round(rng.lognormal(3), 2)) for i, name in enumerate(departments)],
        "orders": [],
    }
    for customer in range(customers):
        day, gap = rng.uniform(0, DAYS), rng.uniform(7, 30)
        while day < DAYS:
            product, placed = int(rng.integers(products)), START + np.timedelta64(int(day * 86400), "s")
            rows["orders"].append(
                (len(rows["orders"]), customer, product, str(placed), int(rng.integers(1, 4)))
            )
            leaves = rng.random() < (0.4 if departments[product] == "gadgets" else 0.01)
            day += np.inf if leaves else rng.gamma(4, gap / 4)
    return rows


def churn_examples(orders):
    """Every 30 days, for each customer who ordered in the 60 days before: do they order nothing in the next 60?"""
    buyers, placed = (
        np.array([row[1] for row in orders]),
        np.array([row[3] for row in orders], "datetime64[s]"),
    )
    for time in START + np.arange(HORIZON, DAYS - HORIZON + 1, 30):
        days = (placed - time) / np.timedelta64(1, "D")
        staying = set(buyers[(days >= 0) & (days < HORIZON)])
        for customer in np.unique(buyers[(days >= -HORIZON) & (days < 0)]):
            yield int(customer), str(time), "stays" if customer in staying else "churns"


def write(folder):
    folder.mkdir(parents=True)
    rows = generate()
    with closing(sqlite3.connect(folder / "shop.sqlite")) as database, database:
        database.executescript(TABLES)
        for name, table in rows.items():
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(table[0]))})", table)
    tables = {
        "churn.csv": [("id", "time", "label"), *churn_examples(rows["orders"])],
        "today.csv": [
            ("id", "time"),
            *((row[0], str(START + np.timedelta64(DAYS, "D"))) for row in rows["customers"]),
        ],
    }
    for name, table in tables.items():
        with open(folder / name, "w", newline="") as file:
            csv.writer(file).writerows(table)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
