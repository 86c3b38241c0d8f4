#include <math.h>

#include "output/diff_formats.h"

struct caption format_figure(const struct diff *diff, double figure)
{
	struct caption caption;

	if (diff->options.per && figure < (has_fractions(diff) ? 999.5 : 10)) {
		const char *unit = diff_unit(diff);

		snprintf(caption.text, sizeof(caption.text), "%.3g%s", figure,
			 !strcmp(unit, "ns")	  ? " ns"
			 : !strcmp(unit, "bytes") ? " B"
						  : "");
		return caption;
	}
	return (diff->is_timed ? diff_weight(diff)->format : format_count)(round_figure(figure));
}

struct caption format_growth(const struct diff *diff, const struct change *change)
{
	double growth = growth_of(change);
	struct caption caption = {"0"};

	if (diff->options.per ? fabs(growth) > 1e-9 : round_figure(fabs(growth)))
		snprintf(caption.text, sizeof(caption.text), "%c%.40s", growth > 0 ? '+' : '-',
			 format_figure(diff, fabs(growth)).text);
	return caption;
}

struct caption format_growth_share(const struct change *change, double whole)
{
	struct caption caption = {"0.0%"};

	if (!whole && change->after)
		return (struct caption){"new"};
	if (fabs(growth_of(change)) > whole * 1e-9)
		snprintf(caption.text, sizeof(caption.text), "%+.1f%%",
			 100 * growth_of(change) / whole);
	return caption;
}

char *describe_total_change(const struct diff *diff)
{
	const struct change *total = &diff->total;
	const char *what = diff->is_timed ? diff_weight(diff)->title : "Samples";

	if (diff->options.normalization == NORMALIZE_SHARE)
		return xasprintf("%s: %s on both sides, as shares are compared", what,
				 format_figure(diff, total->before).text);
	return xasprintf("%s%s: %s -> %s (%s), %s", what, diff->options.per ? " for each call" : "",
			 format_figure(diff, total->before).text,
			 format_figure(diff, total->after).text,
			 format_growth_share(total, total->before).text,
			 total->verdict == VERDICT_NOISE ? "within sampling noise"
							 : verdict_names[total->verdict]);
}

char *describe_normalization(const struct diff *diff)
{
	enum normalization normalization = diff->options.normalization;

	if (normalization == NORMALIZE_NONE)
		return xstrdup("Figures are as recorded (--normalize none)");
	if (normalization == NORMALIZE_PER)
		return xasprintf("Figures are divided by the calls of %s (--per)",
				 diff->options.per);
	return xasprintf("Later figures are scaled by %.3g, to the earlier %s (--normalize %s)",
			 diff->scales[AFTER],
			 normalization == NORMALIZE_TIME ? "duration" : "total",
			 normalization_names[normalization]);
}
