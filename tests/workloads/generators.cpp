/* Boost.Coroutine2's coroutines: some run to their end, and some are given up. */
#include <boost/coroutine2/all.hpp>
#include <cstdlib>
#include <unistd.h>

using numbers = boost::coroutines2::coroutine<int>;

static void drained(numbers::push_type &yield)
{
	for (int i = 0; i < 3; i++)
		yield(i);
}

static void dropped(numbers::push_type &yield)
{
	for (int i = 0;; i++)
		yield(i);
}

static void filled(numbers::pull_type &source)
{
	source();
}

static void undestroyed(numbers::push_type &)
{
}

int main()
{
	usleep(200000);
	for (int round = 0; round < 3; round++) {
		numbers::pull_type all(drained);
		numbers::pull_type some(dropped);
		numbers::push_type sink(filled);

		while (all)
			all();
		some();
		while (sink)
			sink(round);
	}

	numbers::pull_type last(undestroyed);

	std::_Exit(0);
}
