// An embedder that loads the Python library named by its first argument.
#include <dlfcn.h>

int main(int count, char **arguments)
{
	int (*run)(int, char **) = dlsym(dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");
	return run(count - 1, arguments + 1);
}
