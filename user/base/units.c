#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct caption format_caption(const char *format, ...)
{
	struct caption caption;

	FORMAT_INTO(caption.text, format);
	return caption;
}

/* Three significant digits, or all whole ones. */
static struct caption with_unit(double value, const char *unit)
{
	return format_caption("%.*f %s", (value < 99.95) + (value < 9.995), value, unit);
}

struct caption format_duration(u64 ns)
{
	if (!ns)
		return (struct caption){"0"};
	if (ns < 999500)
		return with_unit((double)ns / 1e3, "us");
	if (ns < 999500000)
		return with_unit((double)ns / 1e6, "ms");
	return with_unit((double)ns / 1e9, "s");
}

struct caption format_rate(u32 hz)
{
	return hz ? format_caption(" at %u Hz", hz) : (struct caption){""};
}

struct caption format_size(u64 bytes)
{
	if (bytes < 1000)
		return format_caption("%" PRIu64 " B", bytes);
	if (bytes < 999500)
		return with_unit((double)bytes / 1e3, "kB");
	if (bytes < 999500000)
		return with_unit((double)bytes / 1e6, "MB");
	return with_unit((double)bytes / 1e9, "GB");
}

struct caption format_count(u64 count)
{
	struct caption caption = {0};
	char digits[24], *out = caption.text;
	int length = sprintf(digits, "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return caption;
}

struct caption format_utc(u64 unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_SECOND);
	char date[32];
	struct tm utc;

	strftime(date, sizeof(date), "%FT%T", gmtime_r(&seconds, &utc));
	return format_caption("%s.%03" PRIu64 "Z", date, unix_ns / NS_PER_MS % 1000);
}

struct caption format_share(u64 part, u64 whole)
{
	double percent = whole ? 100 * (double)part / (double)whole : 0;

	if (part && percent < 0.05)
		return (struct caption){"<0.1%"};
	if (part < whole && percent > 99.9)
		percent = 99.9;
	return format_caption("%.1f%%", percent);
}

bool parse_number(const char *text, u64 least, u64 most, u64 *value)
{
	if (!*text || text[strspn(text, "0123456789")])
		return false;
	errno = 0;
	*value = strtoull(text, NULL, 10);
	return !errno && *value >= least && *value <= most;
}

/* Returns the unit that follows a plain decimal number, or NULL if there is no such number. */
static const char *take_amount(const char *text, double *value)
{
	char *end;

	*value = strtod(text, &end);
	if (end == text || end != text + strspn(text, "0123456789."))
		return NULL;
	return end + strspn(end, " ");
}

bool parse_duration(const char *text, u64 *ns)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = {
		{"", 1e9},    {"ns", 1},   {"us", 1e3},	  {"ms", 1e6},	 {"s", 1e9},
		{"sec", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9},
	};
	double value;
	const char *end = take_amount(text, &value);

	for (size_t i = 0; end && i < ARRAY_SIZE(units); i++) {
		if (!strcasecmp(end, units[i].name) && value * units[i].ns < 1e18) {
			*ns = (u64)(value * units[i].ns + 0.5);
			return true;
		}
	}
	return false;
}

bool parse_size(const char *text, u64 *bytes)
{
	static const char prefixes[] = "kmgt";
	double value;
	const char *end = take_amount(text, &value);
	const char *prefix = end && *end ? strchr(prefixes, tolower((u8)*end)) : NULL;

	if (prefix) {
		value *= (double)(KIB << 10 * (prefix - prefixes));
		end += 1 + (tolower((u8)end[1]) == 'i');
	}
	if (!end || (*end && strcasecmp(end, "b") != 0) || value >= 1e18)
		return false;
	*bytes = (u64)value;
	return true;
}
