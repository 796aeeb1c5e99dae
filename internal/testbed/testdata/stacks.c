// A workload with stacks of known shapes, for building without frame pointers.
//
//   stacks SHAPE MS [DEPTH]
//
// spends MS milliseconds of CPU in SHAPE, below DEPTH calls of descend. A SHAPE that begins with "waiting" first waits for a line.
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <ucontext.h>
#endif

// The volatile store after each call keeps it from becoming a jump.
#define FRAME __attribute__((noinline, noclone)) void
static volatile long sink;
static const char *shape;
static long milliseconds, depth;

FRAME leaf(void)
{
	for (int i = 0; i < 400000; i++)
		sink += i;
}

__attribute__((noinline)) int compare(const void *a, const void *b) { return strcmp(a, b) + (sink & 0); }

FRAME through_libc(void)
{
	char words[256][8] = {0};
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < 256; i++)
			words[i][0] = 1 + (i * 37 + round) % 100;
		qsort(words, 256, 8, compare);
	}
	sink++;
}

FRAME in_vdso(void)
{
	struct timespec now;
	for (int i = 0; i < 5000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
	sink++;
}

FRAME in_kernel(void)
{
	for (int i = 0; i < 1000; i++)
		sink += getppid();
}

// A realigned frame with a variable size needs a DWARF expression on amd64.
FRAME realigned(void)
{
	volatile char aligned[64] __attribute__((aligned(64)));
	volatile char *variable = alloca(16 + (sink & 15));
	aligned[0] = variable[0] = 1;
	leaf();
	sink += aligned[0];
}

// Most of this frame's pages are never touched.
FRAME large_frame(long kib)
{
	volatile char *frame = alloca(kib << 10);
	frame[0] = 1;
	leaf();
	sink += frame[0];
}

static int is(const char *name) { return strncmp(shape, name, strlen(name)) == 0; }

FRAME work(void)
{
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end; sink++) {
		if (is("libc"))
			through_libc();
		else if (is("vdso"))
			in_vdso();
		else if (is("kernel"))
			in_kernel();
		else if (is("realigned"))
			realigned();
		else if (strchr(shape, '='))
			large_frame(atol(strchr(shape, '=') + 1));
		else
			leaf();
	}
}

FRAME handler(int signal)
{
	work();
	sink++;
}

FRAME interrupted(void)
{
	stack_t alternate = {.ss_sp = malloc(1 << 20), .ss_size = 1 << 20};
	struct sigaction action = {.sa_handler = handler, .sa_flags = is("altstack") ? SA_ONSTACK : 0};
	if (sigaltstack(&alternate, 0) || sigaction(SIGUSR1, &action, 0) || raise(SIGUSR1))
		abort();
	sink++;
}

FRAME descend(long levels)
{
	if (levels > 1)
		descend(levels - 1);
	else if (is("signal") || is("altstack"))
		interrupted();
	else
		work();
	sink++;
}

__attribute__((noinline)) void *begin(void *unused)
{
	descend(depth);
	sink++;
	return 0;
}

int main(int count, char **arguments)
{
	shape = arguments[1];
	milliseconds = atol(arguments[2]);
	depth = count > 3 ? atol(arguments[3]) : 16;
	if (is("waiting") && (write(1, "waiting\n", 8) < 0 || read(0, &(char){0}, 1) < 0))
		return 1;
	if (is("thread")) {
		pthread_t thread;
		return pthread_create(&thread, 0, begin, 0) || pthread_join(thread, 0);
	} else if (is("memfd")) {
		int copy = memfd_create("hidden", 0), self = open("/proc/self/exe", O_RDONLY);
		static char page[4096];
		for (long size; (size = read(self, page, sizeof(page))) > 0;)
			write(copy, page, size);
		arguments[1] = "libc";
		return fexecve(copy, arguments, environ);
#ifdef __GLIBC__
	} else if (is("coroutine")) {
		static ucontext_t caller, coroutine;
		getcontext(&coroutine);
		coroutine.uc_stack = (stack_t){.ss_sp = malloc(4 << 20), .ss_size = 1 << 20};
		coroutine.uc_link = &caller;
		makecontext(&coroutine, (void (*)(void))begin, 0);
		return swapcontext(&caller, &coroutine);
#endif
	}
	begin(0);
	sink++;
	return 0;
}
