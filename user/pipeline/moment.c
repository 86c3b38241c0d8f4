#include "pipeline/moment.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/units.h"

#define LAST_YEAR 2500 /* nanoseconds overflow soon after */

static bool take_character(const char **at, const char *choices)
{
	bool is_there = **at && strchr(choices, **at);

	*at += is_there;
	return is_there;
}

static bool take_number(const char **at, int least_digits, int most_digits, int most, int *number)
{
	int digits = 0;

	for (*number = 0; digits < most_digits && isdigit((u8)(*at)[0]); digits++)
		*number = *number * 10 + *(*at)++ - '0';
	return digits >= least_digits && *number <= most;
}

static bool take_clock(const char **at, struct tm *time, u64 *fraction_ns)
{
	time->tm_sec = 0;
	if (!take_number(at, 1, 2, 23, &time->tm_hour) || !take_character(at, ":") ||
	    !take_number(at, 2, 2, 59, &time->tm_min))
		return false;
	if (!take_character(at, ":"))
		return true;
	if (!take_number(at, 2, 2, 60, &time->tm_sec))
		return false;
	if (take_character(at, ".,"))
		for (u64 unit = NS_PER_SECOND / 10; isdigit((u8)(*at)[0]); unit /= 10)
			*fraction_ns += unit * (*(*at)++ - '0');
	return true;
}

static bool take_date(const char **at, struct tm *time)
{
	int year, month, day;

	if (!take_number(at, 4, 4, LAST_YEAR, &year) || !take_character(at, "-") ||
	    !take_number(at, 2, 2, 12, &month) || !take_character(at, "-") ||
	    !take_number(at, 2, 2, 31, &day))
		return false;
	*time = (struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
	/* This moves a day that does not exist into another month. */
	return timegm(time) >= 0 && time->tm_mon == month - 1;
}

static bool take_zone(const char **at, int *seconds_east)
{
	int sign = **at == '-' ? -1 : 1, hours, minutes = 0;

	if (take_character(at, "Zz"))
		return true;
	if (!take_character(at, "+-") || !take_number(at, 2, 2, 23, &hours))
		return false;
	if ((take_character(at, ":") || **at) && !take_number(at, 2, 2, 59, &minutes))
		return false;
	*seconds_east = sign * (hours * 60 + minutes) * 60;
	return true;
}

static bool parse_iso_8601(const char *at, u64 *ns)
{
	struct tm time;
	int seconds_east = 0;

	*ns = 0;
	if (!take_date(&at, &time) || (take_character(&at, "Tt ") && !take_clock(&at, &time, ns)))
		return false;
	take_character(&at, " ");

	bool has_zone = *at;

	if (has_zone && (!take_zone(&at, &seconds_east) || *at))
		return false;
	time.tm_isdst = -1;

	time_t seconds = has_zone ? timegm(&time) - seconds_east : mktime(&time);

	*ns += (u64)seconds * NS_PER_SECOND;
	return seconds >= 0;
}

static bool parse_time_of_day(const char *at, u64 now, u64 *ns)
{
	time_t now_seconds = (time_t)(now / NS_PER_SECOND);
	u64 fraction_ns = 0;
	struct tm wanted;

	if (!localtime_r(&now_seconds, &wanted) || !take_clock(&at, &wanted, &fraction_ns) || *at)
		return false;
	wanted.tm_isdst = -1;
	for (int days_back = 0; days_back <= 1; days_back++, wanted.tm_mday--) {
		struct tm normalized = wanted;

		*ns = (u64)mktime(&normalized) * NS_PER_SECOND + fraction_ns;
		if (*ns <= now)
			return true;
	}
	return false;
}

bool parse_moment(const char *text, u64 now, struct moment *moment)
{
	moment->kind = MOMENT_FROM_START;
	if (parse_duration(text, &moment->ns))
		return true;
	moment->kind = MOMENT_UNIX;
	if (*text == '-' && parse_duration(text + 1, &moment->ns)) {
		moment->ns = now - min_u64(now, moment->ns);
		return true;
	}
	return parse_time_of_day(text, now, &moment->ns) || parse_iso_8601(text, &moment->ns);
}
