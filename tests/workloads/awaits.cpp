/* The scenes of coroutines.h in C++20: lazy tasks with symmetric transfer, and eager ones. */
#include <coroutine>
#include <exception>
#include <map>
#include <stdexcept>

#include "coroutines.h"

using handle = std::coroutine_handle<>;
static std::multimap<double, handle> timers;

struct sleep_for {
	int milliseconds;

	bool await_ready()
	{
		return false;
	}
	void await_suspend(handle sleeper)
	{
		timers.emplace(seconds_on(CLOCK_MONOTONIC) + milliseconds / 1e3, sleeper);
	}
	void await_resume()
	{
	}
};

struct task {
	struct promise_type {
		handle awaiter = std::noop_coroutine();
		std::exception_ptr failure;

		struct to_awaiter : std::suspend_always {
			handle await_suspend(std::coroutine_handle<promise_type> ended) noexcept
			{
				return ended.promise().awaiter;
			}
		};
		task get_return_object()
		{
			return {std::coroutine_handle<promise_type>::from_promise(*this)};
		}
		std::suspend_always initial_suspend()
		{
			return {};
		}
		to_awaiter final_suspend() noexcept
		{
			return {};
		}
		void return_void()
		{
		}
		void unhandled_exception()
		{
			failure = std::current_exception();
		}
	};
	std::coroutine_handle<promise_type> own;

	~task()
	{
		own.destroy();
	}
	bool await_ready()
	{
		return false;
	}
	handle await_suspend(handle awaiter)
	{
		own.promise().awaiter = awaiter;
		return own;
	}
	void await_resume()
	{
	}
};

/* It starts at once, and frees itself. */
struct detached {
	struct promise_type {
		detached get_return_object()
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
			std::terminate();
		}
	};
};

task leaf()
{
	work("leaf", 10);
	co_await sleep_for{50};
	work("leaf", 10);
}

task parent()
{
	work("parent", 10);
	co_await leaf();
	work("parent", 10);
}

detached orphan()
{
	co_await sleep_for{1};
	work("orphan", 10);
}

task spawner()
{
	work("spawner", 10);
	orphan();
	orphan();
	co_return;
}

task blocker()
{
	MEASURE("blocker", usleep(80000));
	co_return;
}

task hog()
{
	work("hog", 60);
	co_return;
}

task failing()
{
	co_await sleep_for{1};
	throw std::runtime_error("as planned");
}

task doomed()
{
	co_await std::suspend_always();
}

detached forever()
{
	co_await std::suspend_always();
}

detached scenes()
{
	co_await sleep_for{0};
	forever();
	for (int i = 0; i < 2; i++)
		co_await parent();
	co_await spawner();
	co_await sleep_for{50};
	co_await blocker();
	co_await hog();
	co_await failing();

	task victim = doomed();

	timers.emplace(0, victim.own);
	co_await sleep_for{1};
}

int main()
{
	for (scenes(); !timers.empty();) {
		auto [due, sleeper] = *timers.begin();
		double left = due - seconds_on(CLOCK_MONOTONIC);

		timers.erase(timers.begin());
		usleep(left > 0 ? (useconds_t)(left * 1e6) : 0);
		sleeper.resume();
	}
}
