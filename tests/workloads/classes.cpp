// classes SECONDS: time in a template's method, in a lambda, and in throwing exceptions.
#include <algorithm>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "workload.h"

namespace shop
{
template <typename Item> struct Cart {
	std::vector<Item> items;

	FRAME void sort_items()
	{
		std::vector<Item> copy = items;

		std::sort(copy.begin(), copy.end());
		KEEP_FRAME();
	}
};

FRAME void reject(int order)
{
	throw std::runtime_error("order " + std::to_string(order));
}

FRAME void serve(double seconds)
{
	Cart<int> cart;
	std::map<std::string, int> reasons;

	for (unsigned i = 0; i < 5000; i++)
		cart.items.push_back(static_cast<int>(i * 2654435761U));
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
		cart.sort_items();
		for (int order = 0; order < 25; order++) {
			try {
				reject(order);
			} catch (const std::exception &error) {
				reasons[error.what()]++;
			}
		}
	}
}
} // namespace shop

int main(int argc, char **argv)
{
	say_ready();
	std::thread([&] { shop::serve(seconds_argument(argc, argv, 1)); }).join();
	return 0;
}
