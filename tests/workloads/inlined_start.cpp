/* A coroutine that works before it first suspends, and whose start clang inlines into main. */
#include <coroutine>

#include "coroutines.h"

static std::coroutine_handle<> parked;

struct park : std::suspend_always {
	void await_suspend(std::coroutine_handle<> own)
	{
		parked = own;
	}
};

struct eager {
	struct promise_type {
		eager get_return_object()
		{
			return {};
		}
		std::suspend_never initial_suspend()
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
};

static START eager early()
{
	work("early", 10);
	co_await park();
}

int main()
{
	early();
	usleep(1000);
	parked.resume();
}
