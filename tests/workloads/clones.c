/* Functions whose code the loader picks. Each is called CALLS times. It builds as C++ too. */
#include "workload.h"

#define CALLS 100

#ifdef __cplusplus
#define PLAIN extern "C"
#else
#define PLAIN
#endif

typedef int kernel(int);

PLAIN kernel *pick_sum(void);
PLAIN kernel *pick_mix(void);
PLAIN kernel *pick_from_table(void);

static volatile int sink;

// NOLINTNEXTLINE(clang-diagnostic-missing-prototypes): one would have to repeat the attribute
__attribute__((target_clones("avx2", "sse4.2", "default"))) int cloned(int x)
{
	SPIN(1000);
	return x * 3 + getpid();
}

FRAME static int sum_narrow(int x)
{
	SPIN(1000);
	return x + getpid();
}

/* As vector code does for the last few elements. */
FRAME static int sum_wide(int x)
{
	return sum_narrow(x) + sum_narrow(x + 1);
}

PLAIN kernel *pick_sum(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("sse2") ? sum_wide : sum_narrow;
}

int picked(int x) __attribute__((ifunc("pick_sum")));

FRAME static int mix_slowly(int x)
{
	return x ^ getpid();
}

FRAME static int mix_quickly(int x)
{
	return x | getpid();
}

FRAME static int level(void)
{
	return !sink;
}

FRAME static kernel *look_up_mix(void)
{
	return level() ? mix_quickly : mix_slowly;
}

PLAIN kernel *pick_mix(void)
{
	return look_up_mix();
}

int delegated(int x) __attribute__((ifunc("pick_mix")));

kernel *kernels[] = {sum_wide, sum_narrow};

PLAIN kernel *pick_from_table(void)
{
	return kernels[level()];
}

int tabled(int x) __attribute__((ifunc("pick_from_table")));

int main(void)
{
	MEASURE("cloned", for (int i = 0; i < CALLS; i++) sink = cloned(i));
	for (int i = 0; i < CALLS; i++)
		sink = picked(i) + delegated(i);
	return 0;
}
