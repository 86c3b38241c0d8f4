/* step() is called three times, and inlined in two of those places. */
#include "workload.h"

namespace
{
struct Parser {
	__attribute__((always_inline)) static void step()
	{
		getpid();
		KEEP_FRAME();
	}
};
} // namespace

static void (*volatile through_pointer)() = Parser::step;

FRAME void twice()
{
	Parser::step();
	Parser::step();
}

int main()
{
	twice();
	through_pointer();
	return 0;
}
