#include "collect/probes/blind_spots.h"

#include "base/text.h"
#include "base/units.h"
#include "collect/task_records.h"

static void report_moved_sites(struct buffer *records, const struct stored_plan *plan,
			       struct probed_range range)
{
	vec_for_each(site, &plan->plan.sites) {
		if (site->offset - range.offset >= range.size)
			continue;

		auto_free char *note =
			xasprintf("process %u has moved the code of %.100s to other memory, such "
				  "as huge pages, "
				  "where probes do not fire, so %.200s is not seen; start it "
				  "without that move",
				  range.pid, path_basename(plan->path), site->subject->name);

		append_loss(records, LOSS_MOVED_CODE, range.pid, note);
		return;
	}
}

static void report_inlined_calls(struct buffer *records, const struct stored_plan *plan,
				 struct probed_range range)
{
	const struct subject *first = NULL;
	size_t count = 0;

	vec_for_each(each, &plan->plan.subjects) {
		const struct subject *subject = *each;

		if (subject->is_also_inlined) {
			first = first ?: subject;
			count += first == subject || strcmp(first->name, subject->name) != 0;
		}
	}
	if (!first)
		return;

	auto_free char *others = xasprintf(", as are %s more", format_count(count - 1).text);
	auto_free char *note =
		xasprintf("%.200s in %.100s is also inlined in some callers%s, and those calls are "
			  "not counted; "
			  "build it as noinline to count all",
			  first->name, path_basename(plan->path), count > 1 ? others : "");

	append_loss(records, LOSS_INLINED_CALLS, range.pid, note);
}

void report_blind_spots(struct buffer *records, const struct stored_plan *plan,
			struct probed_range range)
{
	if (range.is_copy)
		report_moved_sites(records, plan, range);
	else
		report_inlined_calls(records, plan, range);
}
