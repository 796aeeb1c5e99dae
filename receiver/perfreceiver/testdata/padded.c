// outer calls leaf, in the middle of the text. With no LIBRARY or HOST it is a whole program.
// It waits before and after its work. Its argument is "fork", or "unload" with the library's path.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void outer(void);

#ifndef HOST
static volatile int sink;
__asm__(".text\n.skip 0x10000");
__attribute__((noipa)) void leaf(void) {
  for (volatile int i = 0; i < 1000000; i++) {}
}
__attribute__((noipa)) void outer(void) {
  for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end; sink++) leaf();
}
__asm__(".text\n.skip 0x10000");
#endif

#ifndef LIBRARY
static void await(void) {
  puts("waiting");
  fflush(stdout);
  getchar();
}

// unload runs other code where a library was: the page of its leaf, and nothing else of it.
static void unload(const char *path) {
  size_t page = getpagesize();
  void *library = dlopen(path, RTLD_NOW);
  char *code = dlsym(library, "leaf"), *start = (char *)((size_t)code & -page), kept[64];
  memcpy(kept, code, sizeof kept);
  dlclose(library);
  if (mmap(start, 2 * page, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != start) _exit(2);
  memcpy(code, kept, sizeof kept);
  __builtin___clear_cache(code, code + sizeof kept);
  for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;) ((void (*)(void))code)();
}

int main(int count, char **arguments) {
  await();
  if (count == 2 && fork()) return wait(0) < 0;
  count == 3 ? unload(arguments[2]) : outer();
  await();
  return 0;
}
#endif
