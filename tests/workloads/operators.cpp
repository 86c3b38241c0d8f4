/* new and delete in each form, the standard containers, and a new that throws. */
#include <cstdint>
#include <map>
#include <new>
#include <vector>

#include "workload.h"

template <typename type> static type *used(type *block)
{
	__asm__ volatile("" : "+r"(block) : : "memory");
	return block;
}

struct plain {
	char bytes[40];
};

struct alignas(64) wide {
	char bytes[128];
};

static volatile size_t too_much = SIZE_MAX / 4;

FRAME static void each_form()
{
	for (int i = 0; i < 100; i++) {
		delete used(new plain);
		delete[] used(new plain[3]);
		delete used(new (std::nothrow) plain);
		delete used(new wide);
	}
}

FRAME static void contained()
{
	std::map<int, int> squares;

	for (int i = 0; i < 10; i++)
		used(&squares[i]);
	used(std::vector<char>(5000).data());
}

FRAME static void refused()
{
	used(new char[too_much]);
	KEEP_FRAME();
}

FRAME static void afterwards(int depth)
{
	if (depth)
		afterwards(depth - 1);
	else
		used(new plain);
	KEEP_FRAME();
}

extern "C" int play()
{
	each_form();
	contained();
#ifndef ABORTS_WITHOUT_MEMORY
	try {
		refused();
	} catch (const std::bad_alloc &) {
		puts("caught");
	}
#endif
	afterwards(20);
	return 0;
}

int main()
{
	return play();
}
