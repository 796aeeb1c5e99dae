// Inlined calls several deep, in many functions.
#include <stdio.h>
#include <stdlib.h>

static volatile long sink;

static inline __attribute__((always_inline)) long tax(long n) { return n % 7 ? n * sink / 3 : atol(getenv("TAX")); }

static inline __attribute__((always_inline)) long price(long n) {
  long sum = 0;
  for (long i = 0; i < n; i++)
    sum += tax(i + sink);
  return sum;
}

#define AISLE(n)                                      \
  __attribute__((noinline)) long aisle_##n(long x) { \
    if (x == n)                                       \
      abort();                                        \
    return price(x + n) + price(sink) * tax(x);       \
  }
#define TEN(n) AISLE(n##0) AISLE(n##1) AISLE(n##2) AISLE(n##3) AISLE(n##4) AISLE(n##5) AISLE(n##6) AISLE(n##7) AISLE(n##8) AISLE(n##9)
TEN(1)
#ifndef SMALL
TEN(2)
TEN(3)
TEN(4)
#endif

int main(int argc, char **argv) { return printf("%ld\n", aisle_10(argc) + price(atol(argv[0]))); }
