/* Numbers and times, as people type and read them. */
#pragma once

#include "base/common.h"

/* A figure or another short text, returned by value so that it can be used within a call. */
struct caption {
	char text[48];
};

struct caption format_caption(const char *format, ...) PRINTF_LIKE(1, 2);
struct caption format_duration(u64 ns); /* "1.25 s", "340 ms" */
struct caption format_count(u64 count); /* "12,345" */
struct caption format_size(u64 bytes);	/* "1.5 MB" */
struct caption format_utc(u64 unix_ns); /* ISO 8601, to the millisecond */
struct caption format_rate(u32 hz);	/* " at 499 Hz"; "" for 0 */
/* "12.3%". Only none is "0.0%", and only all is "100.0%". */
struct caption format_share(u64 part, u64 whole);

/* Decimal digits and nothing else, from `least` to `most`. */
bool parse_number(const char *text, u64 least, u64 most, u64 *value);
/* "10" (seconds), "1.5s", "500ms", "2m", "1h", "7d". */
bool parse_duration(const char *text, u64 *ns);
/* "64M", "1.5 GB", "512Mi", or bytes. A unit is a power of 1024, however it is spelled. */
bool parse_size(const char *text, u64 *bytes);

static inline const char *plural(u64 count)
{
	return count == 1 ? "" : "s";
}
