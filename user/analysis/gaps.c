#include "analysis/gaps.h"

#include "analysis/lower_bounds.h"
#include "base/units.h"

static void add_gap(struct buffer *text, const char *figure, const char *words)
{
	buffer_text(text, text->size ? "; " : "");
	buffer_text(text, figure);
	buffer_text(text, words);
}

char *describe_gaps(const struct results *results)
{
	u64 lost = 0, damaged = results->run.damaged_batches;
	u64 trimmed = results->quality.stack_ends[STACK_TRIMMED];
	u64 broken = stacks_without_callers(results);
	struct buffer text = {0};

	for (enum loss_cause cause = 0; cause < LOSS_CAUSE_LIMIT; cause++) {
		u64 count = results->quality.lost[cause];

		if (count && loss_counts_processes(cause)) {
			add_gap(&text, format_count(count).text, " ");
			buffer_text(&text, loss_cause_name(cause)->meaning);
		} else {
			lost = add_saturating(lost, count);
		}
	}
	if (lost)
		add_gap(&text, format_count(lost).text, lost == 1 ? " event lost" : " events lost");
	if (damaged)
		add_gap(&text, format_count(damaged).text,
			damaged == 1 ? " damaged batch skipped" : " damaged batches skipped");
	if (trimmed)
		add_gap(&text, format_count(trimmed).text,
			trimmed == 1 ? " sample trimmed by --max-memory"
				     : " samples trimmed by --max-memory");
	else if (results->quality.has_trimmed_stacks)
		add_gap(&text, "", "stacks trimmed by --max-memory");
	else if (broken)
		add_gap(&text, format_count(broken).text,
			broken == 1 ? " stack without its outer frames"
				    : " stacks without their outer frames");
	if (results->run.truncated)
		add_gap(&text, "", "the recording was cut short");
	return text.size ? buffer_string(&text) : NULL;
}
