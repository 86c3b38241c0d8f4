/* Boost.Asio's coroutines, which resume each other through a loop. A comment names each await. */
#include <utility>

/* Boost 1.74 knows clang's coroutines only as the older TS. */
#ifdef __clang__
#define BOOST_ASIO_HAS_CO_AWAIT 1
#define BOOST_ASIO_HAS_STD_COROUTINE 1
#endif

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "workload.h"

namespace asio = boost::asio;

static asio::io_context loop;

asio::awaitable<void> read_reply()
{
	double began = wall_seconds();
	asio::steady_timer timer(loop, std::chrono::milliseconds(30));

	co_await timer.async_wait(asio::use_awaitable); // reply
	note_measured("reply", wall_seconds() - began);
}

asio::awaitable<void> query_stock()
{
	for (int i = 0; i < 2; i++)
		co_await read_reply(); // each
}

asio::awaitable<void> handle_order()
{
	asio::co_spawn(loop, read_reply(), asio::detached);
	co_await query_stock(); // stock
}

int main()
{
	asio::co_spawn(loop, handle_order(), asio::detached);
	loop.run();
}
