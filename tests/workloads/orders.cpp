/*
 * orders [leaking]: C++20 coroutines that await each other, and some that only seem to. Tasks are
 * lazy or, with -DEAGER, start at once. A comment names each await.
 */
#include <coroutine>
#include <map>

#include "workload.h"

/* Where clang inlines the start of an eager one, its first wait is out of sight. */
#ifdef EAGER
#define STARTS std::suspend_never
#define TASK __attribute__((noinline)) task
#else
#define STARTS std::suspend_always
#define TASK task
#endif

using handle = std::coroutine_handle<>;

static std::multimap<double, handle> timers;

struct sleep_for : std::suspend_always {
	int milliseconds;

	sleep_for(int milliseconds) : milliseconds(milliseconds)
	{
	}
	void await_suspend(handle sleeper)
	{
		timers.emplace(wall_seconds() + milliseconds / 1e3, sleeper);
	}
};

struct task {
	struct promise_type {
		handle awaiter = std::noop_coroutine();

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
		STARTS initial_suspend()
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
			abort();
		}
	};

	std::coroutine_handle<promise_type> own;

	~task()
	{
		own.destroy();
	}
	bool await_ready()
	{
		return own.done();
	}
	auto await_suspend(handle awaiter)
	{
		own.promise().awaiter = awaiter;
#ifndef EAGER
		return own;
#endif
	}
	void await_resume()
	{
	}
};

/* Its promise is as large as a task's, and keeps whatever was in its memory. */
struct detached {
	struct promise_type {
		void *unused;

		promise_type()
		{
		}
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
			abort();
		}
	};
};

TASK read_reply(int milliseconds)
{
	double began = wall_seconds();

	co_await sleep_for(milliseconds); // reply
	note_measured("reply", wall_seconds() - began);
}

TASK query_stock()
{
	co_await read_reply(20); // first
	co_await read_reply(30); // second
}

__attribute__((noinline)) detached audit(int milliseconds)
{
	double began = wall_seconds();

	co_await sleep_for(milliseconds); // audit
	note_measured("audit", wall_seconds() - began);
}

TASK handle_order()
{
	co_await query_stock(); // stock
	co_await read_reply(5); // receipt
	audit(5);		// spawns

	task held = read_reply(40);

	co_await sleep_for(10); // rest
	co_await held;		// held
}

/* Its promise goes on referring to its consumer, which then waits for something else. */
TASK produce()
{
	for (;;) {
		co_await sleep_for(5); // item
		co_await task::promise_type::to_awaiter();
	}
}

__attribute__((noinline)) detached consume()
{
	task items = produce();

	for (int i = 0; i < 3; i++) {
		co_await items;	       // next
		co_await sleep_for(5); // digest
	}
}

__attribute__((noinline)) task hang()
{
	co_await std::suspend_always(); // hang
}

__attribute__((noinline)) detached stuck()
{
	co_await hang(); // stuck
}

__attribute__((noinline)) detached serve()
{
	for (int i = 0; i < 2; i++)
		co_await handle_order(); // order
}

static void leak()
{
	say_ready();
	for (int i = 0; i < 12000; i++) {
		stuck(); // leaks
		usleep(10000);
	}
}

int main(int count, char **)
{
	if (count > 1)
		leak();
	stuck();
#ifndef EAGER
	consume();
#endif
	for (serve(); !timers.empty();) {
		auto [due, sleeper] = *timers.begin();
		double left = due - wall_seconds();

		timers.erase(timers.begin());
		usleep(left > 0 ? (useconds_t)(left * 1e6) : 0);
		sleeper.resume();
	}
}
