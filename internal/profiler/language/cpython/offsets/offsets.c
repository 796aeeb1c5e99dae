// Compiled to assembly against one CPython's headers, this holds a line of layouts.go for each field.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define VALUE(name, value) __asm__ volatile("\n.ascii \"=> " #name ": %c0,\"" ::"i"(value));
#if PY_MINOR_VERSION >= 13
// The value is where the interpreter publishes the offset.
#define PUBLISHED(name, type, field, published) VALUE(name, offsetof(_Py_DebugOffsets, published))
#else
#define PUBLISHED(name, type, field, published) VALUE(name, offsetof(type, field))
#endif

#if PY_MINOR_VERSION >= 11
#define BY_VERSION(old, new) new
#else
#define BY_VERSION(old, new) old
#endif

void fields(void)
{
	VALUE(minorVersion, PY_MINOR_VERSION)
	PUBLISHED(runtimeInterpreters, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head)
	PUBLISHED(interpreterNext, PyInterpreterState, next, interpreter_state.next)
	PUBLISHED(interpreterThreads, PyInterpreterState, BY_VERSION(tstate_head, threads.head), interpreter_state.threads_head)
	PUBLISHED(threadNext, PyThreadState, next, thread_state.next)
	PUBLISHED(threadID, PyThreadState, thread_id, thread_state.thread_id)
	PUBLISHED(threadFrame, PyThreadState, BY_VERSION(frame, cframe), thread_state.current_frame)

#if PY_MINOR_VERSION >= 11
	PUBLISHED(framePrevious, _PyInterpreterFrame, previous, interpreter_frame.previous)
	PUBLISHED(frameCode, _PyInterpreterFrame, f_code, interpreter_frame.executable)
	PUBLISHED(frameInstruction, _PyInterpreterFrame, prev_instr, interpreter_frame.instr_ptr)
	PUBLISHED(codeInstructions, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive)
#else
	VALUE(framePrevious, offsetof(PyFrameObject, f_back))
	VALUE(frameCode, offsetof(PyFrameObject, f_code))
	VALUE(frameInstruction, offsetof(PyFrameObject, f_lasti))
	VALUE(frameDetail, offsetof(PyFrameObject, f_globals))
	VALUE(dictKeys, offsetof(PyDictObject, ma_keys))
	VALUE(functionCode, offsetof(PyFunctionObject, func_code))
	VALUE(functionClosure, offsetof(PyFunctionObject, func_closure))
	VALUE(functionQualifiedName, offsetof(PyFunctionObject, func_qualname))
	VALUE(typeFlags, offsetof(PyTypeObject, tp_flags))
	VALUE(typeDict, offsetof(PyTypeObject, tp_dict))
#endif

#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
	VALUE(cframeFrame, offsetof(_PyCFrame, current_frame))
	VALUE(cframePrevious, offsetof(_PyCFrame, previous))
#endif
#if PY_MINOR_VERSION == 11
	VALUE(frameDetail, offsetof(_PyInterpreterFrame, is_entry))
#elif PY_MINOR_VERSION >= 12
	PUBLISHED(frameDetail, _PyInterpreterFrame, owner, interpreter_frame.owner)
#endif
#if PY_MINOR_VERSION >= 14
	VALUE(leastEntryOwner, FRAME_OWNED_BY_INTERPRETER)
#elif PY_MINOR_VERSION >= 12
	VALUE(leastEntryOwner, FRAME_OWNED_BY_CSTACK)
#endif

	PUBLISHED(objectType, PyObject, ob_type, pyobject.ob_type)
	PUBLISHED(codeName, PyCodeObject, BY_VERSION(co_name, co_qualname), code_object.qualname)
	PUBLISHED(codeFile, PyCodeObject, co_filename, code_object.filename)
	PUBLISHED(codeFirstLine, PyCodeObject, co_firstlineno, code_object.firstlineno)
#if PY_MINOR_VERSION == 9
	VALUE(codeLines, offsetof(PyCodeObject, co_lnotab))
#else
	PUBLISHED(codeLines, PyCodeObject, co_linetable, code_object.linetable)
#endif
	PUBLISHED(bytesLength, PyVarObject, ob_size, bytes_object.ob_size)
	PUBLISHED(bytesData, PyBytesObject, ob_sval, bytes_object.ob_sval)
	PUBLISHED(stringLength, PyASCIIObject, length, unicode_object.length)
	PUBLISHED(stringState, PyASCIIObject, state, unicode_object.state)
	VALUE(asciiData, sizeof(PyASCIIObject))
	VALUE(compactData, sizeof(PyCompactUnicodeObject))
}
