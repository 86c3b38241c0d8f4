#include "analysis/blind_spots.h"

#include <stdarg.h>

#include "analysis/section.h"
#include "base/text.h"

void add_blind_spot(blind_spot_list *spots, struct blind_spot spot, const char *meaning, ...)
{
	va_list args;

	if (!spot.amount)
		return;
	va_start(args, meaning);
	vsnprintf(spot.meaning, sizeof(spot.meaning), meaning, args);
	va_end(args);
	vec_push(spots, spot);
}

blind_spot_list find_blind_spots(const struct results *results)
{
	blind_spot_list spots = {0};

	for_each_summarizer(feature, summarizer)
		if (summarizer->list_blind_spots)
			summarizer->list_blind_spots(results, &spots);
	return spots;
}

bool section_has_blind_spot(const struct results *results, const char *section)
{
	auto_vec blind_spot_list spots = find_blind_spots(results);

	vec_for_each(spot, &spots)
		if (is_listed(spot->sections, section))
			return true;
	return false;
}
