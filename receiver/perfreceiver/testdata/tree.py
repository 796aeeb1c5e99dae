"""A known call tree. It prints "waiting", reads a byte, and does what its arguments name: a mode, and seconds of CPU."""
import _thread
import functools
import os
import sys
import time

spent = {}


def spin():
    total = 0
    for i in range(20000):
        total += i


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper


class Cart:
    def total(self):
        for _ in range(4):
            spin()

    @staticmethod
    @logged
    def größe():
        spin()


def numbers():
    for i in range(2):
        spin()
        yield i


def generate():
    return sum(numbers())


async def fetch():
    spin()


async def serve():
    await fetch()


def drive():
    try:
        serve().send(None)
    except StopIteration:
        pass


def called_back():
    spin()


def extend():
    extension.burn(called_back)


def tree(end):
    while time.process_time() < end:
        for task in (Cart().total, Cart.größe, generate, drive, extend):
            began = time.thread_time()
            task()
            spent[task.__qualname__] = spent.get(task.__qualname__, 0) + time.thread_time() - began


def steady(_):
    """Makes no system call, at which a profiler that samples by the wall clock would find it waiting for a CPU."""
    for _ in range(int(sys.argv[2])):
        for task in (Cart().total, Cart.größe, generate, drive, extend):
            task()


def worker(end):
    while time.process_time() < end:
        spin()


def threads(end):
    for _ in range(3):
        _thread.start_new_thread(worker, (end,))
    tree(end)


def descend(depth, end):
    return descend(depth - 1, end) if depth else worker(end)


def leaf_0():
    spin()


def leaf_1():
    spin()


def churn(end):
    """Makes and frees functions, whose objects keep landing at the same addresses."""
    n = 0
    while time.process_time() < end:
        n += 1
        scope = {"leaf": (leaf_0, leaf_1)[n % 2]}
        exec("def made_%d(): leaf()\nmade_%d()" % (100000 + n, 100000 + n), scope)
        scope.clear()


if sys.argv[1] in ("tree", "threads", "steady"):
    import extension
print("waiting", flush=True)
os.read(0, 1)
until = time.process_time() + float(sys.argv[2])
if sys.argv[1].isdigit():
    descend(int(sys.argv[1]), until)
else:
    globals()[sys.argv[1]](until)
os.write(1, (" ".join("%s=%f" % pair for pair in spent.items()) + "\n").encode())
os._exit(0)
