/* A coroutine with a stack of its own, which marks its own pauses. A comment names each call. */

#include <ucontext.h>

#include "../../include/profbpf.h"
#include "workload.h"

static ucontext_t scheduler, own;

FRAME static void yield(void)
{
	PROFBPF_CORO_PAUSED(&own); // pauses
	swapcontext(&own, &scheduler);
	PROFBPF_CORO_RUNNING(&own);
}

FRAME static void read_reply(void)
{
	yield(); // header
	yield(); // body
	KEEP_FRAME();
}

static void handle_order(void)
{
	PROFBPF_CORO_RUNNING(&own);
	read_reply(); // reply
	PROFBPF_CORO_COMPLETED(&own);
}

int main(void)
{
	static char stack[64 << 10];

	usleep(200000);
	getcontext(&own);
	own.uc_stack = (stack_t){stack, 0, sizeof(stack)};
	own.uc_link = &scheduler;
	makecontext(&own, handle_order, 0);
	PROFBPF_CORO_CREATED(&own, "order");
	for (int i = 0; i < 3; i++)
		swapcontext(&scheduler, &own);
}
