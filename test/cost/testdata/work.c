// Sorts words twenty calls deep, and writes a byte for each unit of work.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile long sink;

static int compare(const void *a, const void *b) { return strcmp(a, b); }

__attribute__((noinline)) static void work(void)
{
	char words[256][8] = {0};
	for (int round = 0; round < 200; round++) {
		for (int i = 0; i < 256; i++)
			words[i][0] = 1 + (i * 37 + round) % 100;
		qsort(words, 256, sizeof(words[0]), compare);
		for (int i = 0; i < 50000; i++)
			sink += i;
	}
}

__attribute__((noinline)) static void descend(int depth)
{
	depth ? descend(depth - 1) : work();
	sink++; // keeps the call from becoming a jump
}

int main(void)
{
	do
		descend(14);
	while (write(1, ".", 1) == 1);
}
