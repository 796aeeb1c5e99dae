// gohost SHAPE MS main|thread [LIBRARY [SECOND]] calls Work of golibrary, which with LINKED it was linked with.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifdef OWN_TLS
__thread volatile long zeroed[8], initialised[3] = {1};
#endif

typedef void work_function(char *shape, int milliseconds, void *next);
work_function Work;

static work_function *load(char *path) { return dlsym(dlopen(path, RTLD_NOW), "Work"); }

__attribute__((noipa)) void *host_caller(void *arguments) {
	char **argv = arguments;
#ifdef LINKED
	Work(argv[1], atoi(argv[2]), 0);
#else
	load(argv[4])(argv[1], atoi(argv[2]), argv[5] ? load(argv[5]) : 0);
#endif
	return 0;
}

int main(int argc, char **argv) {
	pthread_t thread;
	if (strcmp(argv[3], "main") == 0)
		host_caller(argv);
	else if (pthread_create(&thread, 0, host_caller, argv) == 0)
		pthread_join(thread, 0);
	return 0;
}
