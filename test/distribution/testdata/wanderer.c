// Spins under eight functions, picked at random from the FUNCTIONS that lie 16 bytes apart from stop_0.
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

extern char stop_0[];
static int depth;

static void wander(void) {
  if (depth++ < 8)
    ((void (*)(void (*)(void)))(stop_0 + 16 * (random() % FUNCTIONS)))(wander);
  else
    for (volatile long i = 0; i < 300000; i++) {
    }
  depth--;
}

int main(void) {
  srandom(getpid());
  // Each takes about a twentieth of a core.
  for (;;) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 200;) wander();
    usleep(50000 + random() % 100000);
  }
}
