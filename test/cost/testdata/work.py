"""Adds numbers twenty calls deep, and writes a byte for each unit of work."""
import os


def work():
    total = 0
    for i in range(200000):
        total += i


def descend(depth):
    return descend(depth - 1) if depth else work()


while os.write(1, b"."):
    descend(17)
