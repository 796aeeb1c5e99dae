// Spends some time in C, and some in the Java that it calls.
#include <jni.h>

__attribute__((noinline)) static int spin_in_c(int n)
{
	volatile int sum = 0;
	for (int i = 0; i < n; i++)
		sum += i;
	return sum;
}

JNIEXPORT jint JNICALL Java_shop_Tree_viaC(JNIEnv *env, jclass tree, jint n)
{
	jmethodID back = (*env)->GetStaticMethodID(env, tree, "fromC", "(I)I");
	return (*env)->CallStaticIntMethod(env, tree, back, n) + spin_in_c(n);
}
