/*
 * Sends lines to a reader who may be slow, or go away. A thread of its own writes them, and those
 * that find no room are counted and dropped, so the sender never waits.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct outlet;

/* To a file, "-", "unix:PATH" or "tcp:HOST:PORT". It connects to those two. */
struct outlet *outlet_create(const char *destination, struct error *error);
void outlet_destroy(struct outlet *outlet);

/* Gives a file its name, and starts writing. The heading is not counted among the lines. */
bool outlet_start(struct outlet *outlet, struct bytes heading, struct error *error);
/* Whether a line would be taken now. If not, it counts as missed. */
bool outlet_has_room(struct outlet *outlet);
void outlet_send(struct outlet *outlet, struct bytes lines);

struct outlet_stats {
	u64 missed;
	int failure; /* an errno, or 0 if the reader was only slow */
};

/* Sends the ending, and waits for the reader as long as it keeps reading. */
struct outlet_stats outlet_finish(struct outlet *outlet, struct bytes ending);
