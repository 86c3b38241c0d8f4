#include "analysis/gaps.h"

#include "base/units.h"

static void add_gap(struct buffer *text, const char *figure, const char *words)
{
	buffer_text(text, text->size ? "; " : "");
	buffer_text(text, figure);
	buffer_text(text, words);
}

char *describe_gaps(const struct results *results)
{
	u64 lost = results_lost(results), damaged = results->run.damaged_batches;
	struct buffer text = {0};

	if (lost)
		add_gap(&text, format_count(lost).text, lost == 1 ? " event lost" : " events lost");
	if (damaged)
		add_gap(&text, format_count(damaged).text,
			damaged == 1 ? " damaged batch skipped" : " damaged batches skipped");
	if (results->run.truncated)
		add_gap(&text, "", "the recording was cut short");
	return text.size ? buffer_string(&text) : NULL;
}
