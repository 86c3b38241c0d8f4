/* Functions that no other file can call. Each calls visit() once, and is inlined unless -DAPART. */
#include <string>

#include "workload.h"

#ifdef APART
#define LOCAL FRAME
#else
#define LOCAL __attribute__((always_inline))
#endif

extern "C" FRAME void visit()
{
	KEEP_FRAME();
}

#define VISIT()  \
	visit(); \
	KEEP_FRAME()

namespace
{
enum Color { RED, GREEN };

struct Parser {
	LOCAL void step()
	{
		VISIT();
	}
	LOCAL bool operator<(int) const
	{
		VISIT();
		return true;
	}
};

struct Writer {
	LOCAL Writer()
	{
		VISIT();
	}
	LOCAL void step()
	{
		VISIT();
	}
};

template <class T, long N> struct Box {
	LOCAL void get()
	{
		VISIT();
	}
};

template <Color C, bool B, class... T> LOCAL inline void paint(T...)
{
	VISIT();
}
} // namespace

namespace disk
{
LOCAL static inline void flush()
{
	VISIT();
}
} // namespace disk

template <class F> LOCAL inline void apply(F function)
{
	function();
	KEEP_FRAME();
}

FRAME void load(const std::string &name, unsigned long)
{
	struct Cursor {
		LOCAL void step()
		{
			VISIT();
		}
	};
	auto generic = [](const auto &) LOCAL { VISIT(); };

	[]() LOCAL { VISIT(); }();
	[]() LOCAL {
		[]() LOCAL { VISIT(); }();
		KEEP_FRAME();
	}();
	[](const std::string &, int (*)(char)) LOCAL { VISIT(); }(name, nullptr);
	apply([]() LOCAL { VISIT(); });
	apply([]() LOCAL { VISIT(); });
	generic(1);
	generic(1.0);
	Cursor().step();
	KEEP_FRAME();
}

FRAME static void save(short, const char *)
{
	[]() LOCAL { VISIT(); }();
	KEEP_FRAME();
}

static const auto on_exit_of_main = []() LOCAL { VISIT(); };

int main()
{
	Parser().step();
	(void)(Parser() < 1);
	Writer().step();
	Box<unsigned long, -3>().get();
	Box<const Parser *, 4>().get();
	paint<GREEN, true>(1L, "");
	disk::flush();
	load("", 0);
	save(0, "");
	on_exit_of_main();
	return 0;
}
