// A Node-API addon whose burn(f) spins with no frame pointer, and then calls f.
// It declares what it uses, so that it needs no headers.
#include <stddef.h>

typedef void *env, *value, *info;
int napi_get_cb_info(env, info, size_t *count, value *arguments, value *this, void **data);
int napi_call_function(env, value this, value function, size_t count, const value *arguments, value *result);
int napi_create_function(env, const char *name, size_t length, value (*)(env, info), void *data, value *result);
int napi_set_named_property(env, value object, const char *name, value);

__attribute__((noinline)) void addon_spin(void)
{
	for (volatile int i = 0; i < 200000; i++)
#ifdef __x86_64__
		asm volatile("mov $1, %%ebp" ::: "rbp");
#else
		asm volatile("mov x29, 1" ::: "x29");
#endif
}

value addon_burn(env e, info call)
{
	size_t count = 1;
	value function, this, result = NULL;
	napi_get_cb_info(e, call, &count, &function, &this, NULL);
	addon_spin();
	napi_call_function(e, this, function, 0, NULL, &result);
	return result;
}

value napi_register_module_v1(env e, value exports)
{
	value burn;
	napi_create_function(e, "burn", 4, addon_burn, NULL, &burn);
	napi_set_named_property(e, exports, "burn", burn);
	return exports;
}
