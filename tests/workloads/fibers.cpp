/* fibers [ticking]: the scenes of coroutines.h on ucontext or, with -DBOOST, on Boost.Context. */
#include <cstdio>
#include <map>

#include "coroutines.h"

using body = void (*)();

#ifdef BOOST
#include <boost/context/fiber.hpp>

namespace context = boost::context;
using saved = context::fiber;
#else
#include <ucontext.h>

using saved = ucontext_t;
#endif

struct fiber {
	saved own, scheduler;
	char stack[64 << 10];
	fiber *awaiter;
};

static std::multimap<double, fiber *> timers;
static fiber *current;

static void schedule(fiber *ready, int milliseconds)
{
	timers.emplace(seconds_on(CLOCK_MONOTONIC) + milliseconds / 1e3, ready);
}

#ifdef BOOST
#define FIBER(name)                                        \
	static inline void name##_body();                  \
	saved name(saved &&scheduler)                      \
	{                                                  \
		current->scheduler = std::move(scheduler); \
		name##_body();                             \
		return std::move(current->scheduler);      \
	}                                                  \
	static inline void name##_body()

static void make(fiber *made, saved (*function)(saved &&))
{
	made->own = saved(function);
}

static void suspend()
{
	fiber *self = current;

	self->scheduler = std::move(self->scheduler).resume();
}

static void resume()
{
	current->own = std::move(current->own).resume();
}
#else
#define FIBER(name) void name()

static void make(fiber *made, body function)
{
	getcontext(&made->own);
	made->own.uc_stack = {made->stack, 0, sizeof(made->stack)};
	made->own.uc_link = &made->scheduler;
	makecontext(&made->own, function, 0);
}

static void suspend()
{
	swapcontext(&current->own, &current->scheduler);
}

static void resume()
{
	swapcontext(&current->scheduler, &current->own);
}
#endif

template <typename function> static fiber *start(function what)
{
	auto *made = new fiber();

	make(made, what);
	schedule(made, 0);
	return made;
}

static void sleep_for(int milliseconds)
{
	schedule(current, milliseconds);
	suspend();
}

template <typename function> static void await(function what)
{
	start(what)->awaiter = current;
	suspend();
}

static void wake_awaiter()
{
	schedule(current->awaiter, 0);
}

FIBER(leaf)
{
	work("leaf", 10);
	sleep_for(50);
	work("leaf", 10);
	wake_awaiter();
}

FIBER(parent)
{
	work("parent", 10);
	await(leaf);
	work("parent", 10);
	wake_awaiter();
}

FIBER(orphan)
{
	work("orphan", 10);
}

FIBER(spawner)
{
	work("spawner", 10);
	start(orphan);
	start(orphan);
	wake_awaiter();
}

FIBER(blocker)
{
	MEASURE("blocker", usleep(80000));
	wake_awaiter();
}

FIBER(hog)
{
	work("hog", 60);
	wake_awaiter();
}

FIBER(forever)
{
	suspend();
}

FIBER(doomed)
{
	suspend();
}

FIBER(scenes)
{
	fiber *victim = start(doomed);

	start(forever);
	for (auto scene : {parent, parent, spawner, blocker, hog})
		await(scene);
	/* It is unwound, or its stack goes to another. */
	make(victim, forever);
}

FIBER(ticker)
{
	say_ready();
	for (;;) {
		sleep_for(10);
		work("ticker", 5);
	}
}

int main(int count, char **)
{
	for (start(count > 1 ? ticker : scenes); !timers.empty();) {
		auto [due, sleeper] = *timers.begin();
		double left = due - seconds_on(CLOCK_MONOTONIC);

		timers.erase(timers.begin());
		usleep(left > 0 ? (useconds_t)(left * 1e6) : 0);
		current = sleeper;
		resume();
	}
}
