"""Let a database count made-up predictions. Any driver that returns rows works the same way."""

import sqlite3

from streamf1 import ConfusionAccumulator

database = sqlite3.connect(":memory:")
database.execute("CREATE TABLE predictions (label TEXT, predicted TEXT)")
rows = [("Realtor", "Realtor")] * 88 + [("Realtor", "People")] * 2 + [("People", "Realtor")] * 7
database.executemany("INSERT INTO predictions VALUES (?, ?)", rows + [("People", "People")] * 3)

acc = ConfusionAccumulator()
cursor = database.execute("SELECT label, predicted, COUNT(*) FROM predictions GROUP BY label, predicted")
while groups := cursor.fetchmany(10_000):
    acc.add_counts(*zip(*groups, strict=True))
database.close()
print(f"macro F1 {acc.f1('macro'):.4f} on {acc.n_samples} rows")
