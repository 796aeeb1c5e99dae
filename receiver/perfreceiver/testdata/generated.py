"""Works below outer, in the way that its argument names. It waits before and after."""

import ctypes
import sys
import time


def spin():
    total = 0
    for i in range(20000):
        total += i * i % 7
    return total


def compare(_a, _b):
    return spin() * 0


PAIR = (ctypes.c_int * 2)()
QSORT = ctypes.CDLL(None).qsort
CLOSURE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)


def callback():
    QSORT(PAIR, 2, 4, CLOSURE)


def outer(work, seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        work()


def main():
    for seconds in 0.3, 0.5:
        print("waiting", flush=True)
        sys.stdin.readline()
        outer(globals()[sys.argv[1]], seconds)
    print("waiting", flush=True)
    sys.stdin.readline()


main()
