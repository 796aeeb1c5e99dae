// As a module, an extension that works and then calls Python. With EMBED, an interpreter that is in a shared library.
#include <Python.h>

#ifdef EMBED
int main(int count, char **arguments) { return Py_BytesMain(count, arguments); }
#else
static volatile long sink;

__attribute__((noinline)) static void extension_spin(void)
{
	for (long i = 0; i < 500000; i++)
		sink += i;
}

static PyObject *extension_burn(PyObject *module, PyObject *callback)
{
	extension_spin();
	PyObject *result = PyObject_CallObject(callback, NULL);
	sink++;
	return result;
}

static PyMethodDef methods[] = {{"burn", extension_burn, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "extension", NULL, -1, methods};

PyMODINIT_FUNC PyInit_extension(void) { return PyModule_Create(&definition); }
#endif
