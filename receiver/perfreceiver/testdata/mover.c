// A library to preload, which moves text off its file as huge-page loaders do.
// MOVE has the words: mremap or fixed; anonymous, memfd or a directory; whole, middle or all (every segment);
// and a part of the library's name, or "-" for the executable.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char how[16], onto[256], part[16], object[256];

static void *must(void *mapped) {
  if (mapped == MAP_FAILED) perror("mover"), exit(2);
  return mapped;
}

static void move(char *start, size_t size, int protection) {
  int fd = -1, flags = MAP_PRIVATE | MAP_ANONYMOUS;
  if (!strcmp(onto, "memfd") || onto[0] == '/') {
    fd = onto[0] == '/' ? mkstemp(strcat(strcpy((char[300]){0}, onto), "/textXXXXXX")) : memfd_create("text", 0);
    flags = MAP_SHARED;
    if (ftruncate(fd, size)) exit(2);
  }
  char *copy = memcpy(must(mmap(0, size, PROT_READ | PROT_WRITE, flags, fd, 0)), start, size);
  if (!strcmp(how, "mremap")) {
    mprotect(copy, size, protection);
    must(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start));
  } else {
    memcpy(must(mmap(start, size, PROT_READ | PROT_WRITE | protection, flags | MAP_FIXED, fd, 0)), copy, size);
    mprotect(start, size, protection);
    munmap(copy, size);
  }
  __builtin___clear_cache(start, start + size);
}

static int visit(struct dl_phdr_info *info, size_t size, void *data) {
  if (strcmp(object, "-") && !strstr(info->dlpi_name, object)) return 0;
  size_t page = getpagesize(), count = info->dlpi_phnum;
  ElfW(Phdr) segments[count];
  memcpy(segments, info->dlpi_phdr, sizeof segments);
  for (ElfW(Phdr) *s = segments; s < segments + count; s++) {
    if (s->p_type != PT_LOAD || (!(s->p_flags & PF_X) && strcmp(part, "all"))) continue;
    size_t start = (info->dlpi_addr + s->p_vaddr) & -page, end = (info->dlpi_addr + s->p_vaddr + s->p_memsz + page - 1) & -page;
    if (!strcmp(part, "middle")) start += page, end -= page;
    move((char *)start, end - start, PROT_READ | (s->p_flags & PF_X ? PROT_EXEC : 0) | (s->p_flags & PF_W ? PROT_WRITE : 0));
  }
  return 1;
}

__attribute__((constructor)) static void start(void) {
  if (sscanf(getenv("MOVE"), "%15s %255s %15s %255s", how, onto, part, object) != 4 || !dl_iterate_phdr(visit, 0)) exit(2);
}
