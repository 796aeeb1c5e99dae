// Runs generated code of the shape that its argument names, below main, outer and inner. It waits before and after.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define FRAME __attribute__((noipa))
#define SHAPE(name, code) \
  extern char name[];     \
  __asm__(".section .rodata\n.balign 256\n" #name ":\n" code "\n.balign 256\n.text");

// Each spins for a while, and then calls its argument if it has a frame.
#ifdef __x86_64__
#define SPIN "mov $1000000, %ecx\n1: dec %ecx\njnz 1b\n"
SHAPE(bare, SPIN "ret")
SHAPE(frameless, "sub $136, %rsp\n" SPIN "call *%rdi\nadd $136, %rsp\nret")
SHAPE(larger, "sub $168, %rsp\n" SPIN "call *%rdi\nadd $168, %rsp\nret")
SHAPE(clobbering, "push %rbp\nxor %ebp, %ebp\n" SPIN "call *%rdi\npop %rbp\nret")
SHAPE(framed, "push %rbp\nmov %rsp, %rbp\nsub $128, %rsp\n" SPIN "call *%rdi\nleave\nret")
SHAPE(opaque, "sub $136, %rsp\n" SPIN "call *%rdi\nlea 2f(%rip), %rax\njmp *%rax\n2: add $136, %rsp\nret")
#else
#define SPIN "mov x9, #0x100000\n1: subs x9, x9, #1\nb.ne 1b\n"
#define KEEP(size) "sub sp, sp, #" size "\nstr x30, [sp, #" size "-8]\n" SPIN "blr x0\n"
#define LEAVE(size) "ldr x30, [sp, #" size "-8]\nadd sp, sp, #" size "\nret"
SHAPE(bare, SPIN "ret")
SHAPE(frameless, KEEP("144") LEAVE("144"))
SHAPE(larger, KEEP("176") LEAVE("176"))
SHAPE(clobbering, "stp x29, x30, [sp, #-16]!\nmov x29, #0\n" SPIN "blr x0\nldp x29, x30, [sp], #16\nret")
SHAPE(framed, "stp x29, x30, [sp, #-16]!\nmov x29, sp\nsub sp, sp, #128\n" SPIN "blr x0\nmov sp, x29\nldp x29, x30, [sp], #16\nret")
SHAPE(opaque, KEEP("144") "adr x9, 2f\nbr x9\n2:" LEAVE("144"))
#endif

static char *code;
static volatile int sink;

FRAME void leaf(void) {
  for (int i = 0; i < 300000; i++) sink++;
}

// litter leaves old return addresses where the generated frame will be.
FRAME void litter(int depth) {
  if (depth) litter(depth - 1);
  sink++;
}

FRAME void inner(void (*callee)(void)) {
  litter(12);
  ((void (*)(void (*)(void)))code)(callee);
  sink++;
}

FRAME void outer(const char *shape, void (*callee)(void)) {
  memcpy(code, shape, 256);
  __builtin___clear_cache(code, code + 256);
  for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;) inner(callee);
}

static void await(void) {
  puts("waiting");
  fflush(stdout);
  getchar();
}

int main(int count, char **arguments) {
  const char *names[] = {"bare", "frameless", "clobbering", "framed", "opaque", "nested"};
  const char *shapes[] = {bare, frameless, clobbering, framed, opaque, frameless};
  // Its address is that of a trampoline on the stack.
  FRAME void nested(void) {
    leaf();
    sink += count;
  }
  code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  await();
  for (int i = 0; i < 6; i++)
    if (!strcmp(arguments[1], names[i])) outer(shapes[i], i == 5 ? nested : leaf);
  await();
  if (!strcmp(arguments[1], "frameless")) outer(larger, leaf);
  await();
  return 0;
}
