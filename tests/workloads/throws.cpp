/* throws N: every other of N requests throws through two calls, and a zone. */
#include <stdexcept>
#include <string>
#include <string_view>
#include <unistd.h>

#include "../../include/profbpf.h"
#include "workload.h"

namespace shop
{
struct cleanup {
	~cleanup()
	{
		usleep(1000);
	}
};

FRAME long validate(std::string_view name, long number)
{
	usleep(2000);
	if (number % 2)
		throw std::runtime_error(std::string(name));
	return number;
}

FRAME long parse(long number)
{
	PROFBPF_ZONE("parsing");
	cleanup after;

	return validate("order", number) + 1;
}

FRAME long handle(long number)
{
	long result = -1;

	try {
		result = parse(number);
	} catch (const std::runtime_error &) {
	}
	usleep(30000);
	return result;
}
} // namespace shop

int main(int, char **argv)
{
	long sum = 0;

	for (long i = 0; i < std::stol(argv[1]); i++)
		sum += shop::handle(i);
	printf("%ld\n", sum);
}
