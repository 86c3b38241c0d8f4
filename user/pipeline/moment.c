#include "pipeline/moment.h"

#include <ctype.h>
#include <string.h>

#include "base/units.h"

#define LAST_YEAR 2500 /* nanoseconds overflow soon after */

/* Moves past the format, or returns false and changes nothing. */
static bool take(const char **at, const char *format, struct tm *time)
{
	struct tm parsed = *time;
	const char *end = strptime(*at, format, &parsed);

	*time = end ? parsed : *time;
	*at = end ?: *at;
	return end;
}

static bool take_clock(const char **at, struct tm *time, u64 *fraction_ns)
{
	const char *colon = strchr(*at, ':');

	time->tm_sec = 0;
	/* 12:3 could be a slip for 12:03 or for 12:30. */
	if (!take(at, "%R", time) || *at != colon + strlen(":30"))
		return false;
	if (!take(at, ":%S", time))
		return true;
	if (take(at, ".", time) || take(at, ",", time))
		for (u64 unit = NS_PER_SECOND / 10; isdigit((u8)(*at)[0]); unit /= 10)
			*fraction_ns += unit * (*(*at)++ - '0');
	return true;
}

static bool parse_iso_8601(const char *at, u64 *ns)
{
	struct tm time = {0}, offset = {0};

	*ns = 0;
	if (!take(&at, "%F", &time) || time.tm_year + 1900 > LAST_YEAR)
		return false;

	int month = time.tm_mon;

	/* This moves a day that does not exist into another month. */
	if (timegm(&time) < 0 || time.tm_mon != month)
		return false;
	if (*at && strchr("Tt ", *at) && (at++, !take_clock(&at, &time, ns)))
		return false;

	bool is_local = !take(&at, "%z", &offset) && !take(&at, " z", &offset);

	time.tm_isdst = -1;

	time_t seconds = is_local ? mktime(&time) : timegm(&time) - offset.tm_gmtoff;

	*ns += (u64)seconds * NS_PER_SECOND;
	return !*at && seconds >= 0;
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
