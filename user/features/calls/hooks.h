/* For features whose spans nest with calls. */
#pragma once

/* A plan of this order shares the calls' plan, and gets the probes on non-local exits. */
#define CALLS_ORDER 20
