/* A comparison for people to read. */
#include <math.h>

#include "base/text.h"
#include "output/diff_formats.h"
#include "output/plain_table.h"

#define DEFAULT_ROWS 15
#define DEFAULT_QUIET_ROWS 5 /* of what is neither worse nor better */
#define FIGURE_WIDTH 9

enum { CHANGE, SHARE, SELF_BEFORE, SELF_AFTER, NAME, MODULE };

/* A table's figures have no sign, so ours go in as text that is already aligned. */
static const struct column columns[] = {
	[CHANGE] = {"change", "   CHANGE", COLUMN_TEXT},
	[SHARE] = {"share", " OF TOTAL", COLUMN_TEXT},
	[SELF_BEFORE] = {"before", "   BEFORE", COLUMN_TEXT},
	[SELF_AFTER] = {"after", "    AFTER", COLUMN_TEXT},
	[NAME] = {"name", "FUNCTION", COLUMN_TEXT},
	[MODULE] = {"module", "MODULE", COLUMN_TEXT},
	{0},
};

struct listed {
	const struct function_change *function;
	const struct change *change;
};

typedef VEC(struct listed) change_list;

static void print_input(FILE *out, const char *heading, const struct diff_input *input, u64 calls)
{
	const struct run *run = &input->results->run;
	const struct weight_type *type = results_weight(input->results);
	struct weight total = results_profile(input->results)->total;

	fputs(heading, out);
	text_print(out, input->name);
	fputs(": ", out);
	if (weighs_samples(type))
		fprintf(out, "%s sample%s%s%s", format_count(total.count).text, plural(total.count),
			format_rate(run->frequency_hz).text, total.amount ? ", " : "");
	if (total.amount || !weighs_samples(type))
		fprintf(out, "%s %s", type->format(total.amount).text, type->suffix);
	if (run_duration(run))
		fprintf(out, " in %s", format_duration(run_duration(run)).text);
	if (calls)
		fprintf(out, ", for %s call%s", format_count(calls).text, plural(calls));
	if (calls && run_duration(run))
		fprintf(out, " (%.*f a second)",
			calls < 100 * run_duration(run) / NS_PER_SECOND ? 2 : 0,
			(double)calls * 1e9 / (double)run_duration(run));
	fputc('\n', out);
}

static const char *aligned(struct interner *texts, struct caption figure)
{
	char text[sizeof(figure) + FIGURE_WIDTH];

	return interner_data(
		texts, interner_add(texts, text, sprintf(text, "%*s", FIGURE_WIDTH, figure.text)));
}

static int compare_sizes(const void *left, const void *right)
{
	const struct listed *a = left, *b = right;

	return COMPARE(fabs(growth_of(b->change)), fabs(growth_of(a->change)))
		       ?: COMPARE(a->function, b->function);
}

/* Prints the largest changes, and empties the list. */
static void print_changes(FILE *out, const struct diff *diff, const char *title, change_list *list,
			  struct text_layout layout)
{
	struct interner texts = {0};
	struct table table;

	if (!list->count)
		return;
	vec_sort(list, compare_sizes);
	table_init(&table, columns);
	for (size_t i = 0; i < min_u64(list->count, layout.rows); i++) {
		const struct function_change *function = list->items[i].function;
		const struct change *change = list->items[i].change;
		union cell *row = table_add_row(&table);

		row[CHANGE].text = aligned(&texts, format_growth(diff, change));
		row[SHARE].text = aligned(&texts, format_growth_share(change, diff->total.before));
		row[SELF_BEFORE].text = aligned(&texts, format_figure(diff, change->before));
		row[SELF_AFTER].text = aligned(&texts, format_figure(diff, change->after));
		row[NAME].text = function->name;
		row[MODULE].text = *function->module ? function->module : NULL;
	}
	fprintf(out, "\n%s", title);
	if (list->count > layout.rows)
		fprintf(out, " (top %zu of %s)", layout.rows, format_count(list->count).text);
	fputc('\n', out);
	print_text_table(out, &table, layout);
	table_deinit(&table);
	interner_deinit(&texts);
	vec_deinit(list);
}

static void print_functions(FILE *out, const struct diff *diff, struct diff_layout layout)
{
	struct text_layout changed = {layout.top ?: DEFAULT_ROWS, layout.width};
	struct text_layout quiet = {layout.top ?: DEFAULT_QUIET_ROWS, layout.width};
	change_list by_verdict[VERDICT_UNMATCHED + 1] = {0}, callers = {0};

	vec_for_each(function, &diff->functions) {
		enum verdict verdict = function->total.verdict;

		if (function->self.before || function->self.after)
			vec_push(&by_verdict[function->self.verdict], {function, &function->self});
		if ((verdict == VERDICT_WORSE || verdict == VERDICT_BETTER) &&
		    verdict != function->self.verdict)
			vec_push(&callers, {function, &function->total});
	}
	if (!by_verdict[VERDICT_WORSE].count && !by_verdict[VERDICT_BETTER].count)
		fputs("No function's self time changed by more than sampling noise\n", out);
	print_changes(out, diff, "Worse, by self time", &by_verdict[VERDICT_WORSE], changed);
	print_changes(out, diff, "Better, by self time", &by_verdict[VERDICT_BETTER], changed);
	print_changes(out, diff, "Changed through what they call, by total time", &callers,
		      changed);
	print_changes(out, diff, "Within sampling noise, by self time", &by_verdict[VERDICT_NOISE],
		      quiet);
	print_changes(
		out, diff,
		"Not matched, for lack of names or as inlining changed; counted only in the total",
		&by_verdict[VERDICT_UNMATCHED], quiet);
}

static void print_remark(FILE *out, const char *heading, const char *text)
{
	fputs(heading, out);
	text_print(out, text);
	fputc('\n', out);
}

void print_diff_table(FILE *out, const struct diff *diff, struct diff_layout layout)
{
	auto_free char *normalization = describe_normalization(diff);
	auto_free char *total = describe_total_change(diff);

	print_input(out, "Before  ", &diff->inputs[BEFORE], diff->calls[BEFORE].calls);
	print_input(out, "After   ", &diff->inputs[AFTER], diff->calls[AFTER].calls);
	text_print(out, normalization);
	fprintf(out, "\n\n%s\n", total);
	vec_for_each(caveat, &diff->caveats)
		print_remark(out, diff->outcome == OUTCOME_FAILED ? "Note: " : "Inconclusive: ",
			     *caveat);
	print_functions(out, diff, layout);
	if (diff->warnings.count)
		fputc('\n', out);
	vec_for_each(warning, &diff->warnings)
		print_remark(out, "Note: ", *warning);
}
