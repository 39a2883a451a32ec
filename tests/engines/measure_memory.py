"""Runs the SQL on standard input in a process of its own, and prints the verdicts and the peak memory."""

import json
import pickle
import sys
import threading
from contextlib import closing

import psutil

from pytest_birdinteract.engines.registry import connect

access, cases = pickle.load(sys.stdin.buffer)
peak, done = [0], threading.Event()


def watch():
    while not done.wait(0.005):
        peak[0] = max(peak[0], psutil.Process().memory_info().rss)


def verdict(database, sql, every_row):
    with database.fresh_copy() as session:
        outcome = session.run([sql], every_row=every_row)
    return outcome.error if outcome.too_large else len(outcome.error or outcome.rows)


threading.Thread(target=watch, daemon=True).start()
with closing(connect(access)) as engine, closing(engine.open("shop")) as database:
    verdicts = [verdict(database, *case) for case in cases]
print(json.dumps([verdicts, peak[0] // 2**20]))
