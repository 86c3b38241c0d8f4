/* A comparison for a spreadsheet: a row for each function. */
#include "output/diff_formats.h"
#include "output/plain_table.h"

static void write_change(FILE *out, const struct diff *diff, const struct change *change)
{
	if (has_fractions(diff))
		fprintf(out, "%.9g,%.9g,", change->before, change->after);
	else
		fprintf(out, "%" PRIu64 ",%" PRIu64 ",", round_figure(change->before),
			round_figure(change->after));
	fprintf(out, "%s,", verdict_names[change->verdict]);
}

void print_diff_csv(FILE *out, const struct diff *diff, struct diff_layout layout)
{
	fputs("name,module,self_before,self_after,self_verdict,total_before,total_after,"
	      "total_verdict,unit\r\n",
	      out);
	for (size_t i = 0; i < min_u64(diff->functions.count, layout.top ?: SIZE_MAX); i++) {
		const struct function_change *function = &diff->functions.items[i];

		print_csv_text(out, function->name, true);
		fputc(',', out);
		print_csv_text(out, function->module, true);
		fputc(',', out);
		write_change(out, diff, &function->self);
		write_change(out, diff, &function->total);
		fprintf(out, "%s\r\n", diff_unit(diff));
	}
}
