"""Computes for argv[1] seconds of CPU. With argv[2], it prints "waiting", reads a byte, and has that many forks do so in turn."""
import os
import sys
import time


def job():
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        sum(i * i for i in range(2000))


if len(sys.argv) == 2:
    job()
else:
    print("waiting", flush=True)
    os.read(0, 1)
    for _ in range(int(sys.argv[2])):
        if os.fork() == 0:
            job()
            os._exit(0)
        os.wait()
