// Writes a jitdump in a directory, for one function with a name and so many moves. Then it waits and runs the function, in turn.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa, no_stack_protector)) static void spin(void) {
  for (volatile int i = 0; i < 1000000; i++) {}
}

int main(int count, char **arguments) {
  char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[4096];
  memcpy(code, spin, 64);
  __builtin___clear_cache(code, code + 64);
  snprintf(path, sizeof path, "%s/jit-%d.dump", arguments[1], getpid());
  FILE *dump = fopen(path, "w+");
  fwrite((uint32_t[10]){0x4a695444, 1, 40}, 40, 1, dump);
  uint64_t at = 1ull << 32, load[32] = {256ull << 32, 0, 0, 0, at, 64};
  strcpy((char *)&load[7], arguments[2]);
  fwrite(load, sizeof load, 1, dump);
  for (int i = atoi(arguments[3]); i > 0; i--, at += 64) fwrite((uint64_t[8]){64ull << 32 | 1, 0, 0, 0, at, at + 64, 64}, 64, 1, dump);
  load[4] = (uint64_t)code;
  fwrite(load, sizeof load, 1, dump);
  fflush(dump);
  mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
  for (; puts("waiting"), fflush(stdout), getchar() != EOF;)
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;) ((void (*)(void))code)();
  return 0;
}
