#include <signal.h>
#include <time.h>
#include "_cgo_export.h"

#define NO_TAIL_CALL __asm__ volatile("")

void c_spin(void) {
	for (volatile int i = 0; i < 50000; i++) {}
}

void c_relay(int depth) {
	Callback(depth);
	NO_TAIL_CALL;
}

// Has Go's handler interrupt the system stack.
void c_signal(int milliseconds) {
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
		for (int i = 0; i < 100; i++)
			raise(SIGURG);
}

void c_forward(void *work, int milliseconds) {
	((void (*)(char *, int, void *))work)("inner", milliseconds, 0);
	NO_TAIL_CALL;
}
