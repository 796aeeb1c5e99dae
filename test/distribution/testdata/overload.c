// Loads that are hard on a profiler. Each goes on until it is killed.
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noinline)) static void spin(long turns)
{
	for (long i = 0; i < turns; i++)
		sink += i;
}

static void forks(char *program)
{
	for (long n = 0;; n++) {
		if (fork() == 0)
			n % 2 ? _exit(0) : execl(program, program, "exit", NULL);
		wait(0);
	}
}

static void *thread(void *unused)
{
	for (;; usleep(500000))
		spin(100000);
}

static void threads(void)
{
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	for (int i = 0; i < 10000; i++)
		if (pthread_create(&(pthread_t){0}, &small, thread, 0))
			abort();
	pause();
}

// The same page of a file, mapped again and again, never merges with its neighbours.
static void mappings(char *program)
{
	for (int file = open(program, O_RDONLY);; wait(0)) {
		if (fork() != 0)
			continue;
		for (int i = 0; i < 60000; i++)
			if (mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED)
				abort();
		spin(2000000000);
		_exit(0);
	}
}

// 400 frames of about 640 bytes come to just under 256 KiB.
__attribute__((noinline)) static void stacks(int depth)
{
	volatile char frame[624];
	frame[0] = 1;
	while (depth == 0)
		spin(1000000);
	stacks(depth - 1);
	sink += frame[0];
}

int main(int count, char **arguments)
{
	if (!strcmp(arguments[1], "forks"))
		forks(arguments[0]);
	else if (!strcmp(arguments[1], "threads"))
		threads();
	else if (!strcmp(arguments[1], "mappings"))
		mappings(arguments[0]);
	else if (!strcmp(arguments[1], "stacks"))
		stacks(400);
}
