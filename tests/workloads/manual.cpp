/* manual [SECONDS]: has every function, label and mark that the manual's examples name. */
#include <string>
#include <unistd.h>

#include "../../include/profbpf.h"
#include "workload.h"

namespace db
{
FRAME void fetch(void)
{
	SPIN(100000);
}
} // namespace db

FRAME std::string parse_request(void)
{
	SPIN(100000);
	return std::string(100, 'x');
}

FRAME void query(void)
{
	db::fetch();
	usleep(100);
}

FRAME void on_timeout(void)
{
	fsync(STDOUT_FILENO);
}

FRAME void handle_request(long id)
{
	PROFBPF_TAG_SCOPE("route", "/search");
	PROFBPF_TAG_SCOPE("tenant", "a");
	PROFBPF_ZONE("request");
	PROFBPF_CORO_CREATED(id, "request");
	PROFBPF_CORO_RUNNING(id);
	parse_request();
	query();
	if (id % 500 == 0)
		on_timeout();
	PROFBPF_CORO_COMPLETED(id);
}

int main(int argc, char **argv)
{
	double end = seconds_on(CLOCK_MONOTONIC) + seconds_argument(argc, argv, 1);

	say_ready();
	for (long id = 1; seconds_on(CLOCK_MONOTONIC) < end; id++)
		handle_request(id);
}
