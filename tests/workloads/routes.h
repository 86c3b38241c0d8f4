/*
 * Three routes that take 50%, 30% and 20%, each in a function of its own. The includer defines
 * ENTER(route) and LEAVE().
 */
#pragma once

#include "workload.h"

#define ROUTE(name, weight)                       \
	static FRAME void serve_##name(long unit) \
	{                                         \
		SPIN((weight)*unit);              \
	}

ROUTE(search, 5)
ROUTE(cart, 3)
ROUTE(login, 2)

#define SERVE(name, unit)           \
	do {                        \
		ENTER("/" #name);   \
		serve_##name(unit); \
		LEAVE();            \
	} while (0)

/* A request takes some microseconds, so that many samples fall near its ends. */
#define SERVE_FOR(seconds)                                                       \
	for (double until_ = cpu_seconds() + (seconds); cpu_seconds() < until_;) \
		for (long round_ = 0; round_ < 200; round_++) {                  \
			SERVE(search, 500 + round_);                             \
			SERVE(cart, 500 + round_);                               \
			SERVE(login, 500 + round_);                              \
		}
