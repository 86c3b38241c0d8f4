/* Three requests are open at once on one thread, and end in the reverse order of their starts. */
#include <coroutine>

#include "../../include/profbpf.h"
#include "workload.h"

struct task {
	struct promise_type {
		task get_return_object()
		{
			return {std::coroutine_handle<promise_type>::from_promise(*this)};
		}
		std::suspend_always initial_suspend()
		{
			return {};
		}
		std::suspend_never final_suspend() noexcept
		{
			return {};
		}
		void return_void()
		{
		}
		void unhandled_exception()
		{
		}
	};
	std::coroutine_handle<promise_type> handle;
};

FRAME static task serve()
{
	double began = wall_seconds();

	{
		PROFBPF_ZONE("request");
		MEASURE("within", co_await std::suspend_always{});
	}
	note_measured("without", wall_seconds() - began);
}

int main()
{
	task requests[] = {serve(), serve(), serve()};

	for (task &request : requests)
		request.handle.resume();
	usleep(20000);
	for (int i = 3; i--;)
		requests[i].handle.resume();
	return 0;
}
