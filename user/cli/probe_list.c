#include "cli/probe_list.h"

#include "base/text.h"
#include "output/plain_table.h"

enum { LIST_COST, LIST_ENDING, LIST_MODULE, LIST_NAME, LIST_REFUSAL };

static const struct column columns[] = {
	[LIST_COST] = {"cost", "COST", COLUMN_TEXT},
	[LIST_ENDING] = {"ends_by", "ENDS BY", COLUMN_TEXT},
	[LIST_MODULE] = {"module", "MODULE", COLUMN_TEXT},
	[LIST_NAME] = {"name", "NAME", COLUMN_TEXT},
	[LIST_REFUSAL] = {"refusal", NULL, COLUMN_TEXT},
	{0},
};

static void add_target(void *context, const char *path, const struct probe_target *target)
{
	static const char *const endings[] = {[ENDS_AT_SITES] = "own sites",
					      [ENDS_BY_RETURN_PROBE] = "return probe",
					      [ENDS_IN_CALLERS] = "callers"};
	struct table *table = context;
	union cell *row = table_add_row(table);
	bool is_stepped = target->entry_cost == COST_STEPPED || target->exit_cost == COST_STEPPED;

	row[LIST_COST].text = target->refusal ? "refused" : is_stepped ? "high" : "low";
	row[LIST_ENDING].text = target->refusal || target->is_mark ? NULL : endings[target->ending];
	row[LIST_MODULE].text = path_basename(path);
	row[LIST_NAME].text = target->name;
	row[LIST_REFUSAL].text = target->refusal;
	if (target->refusal)
		table->columns[LIST_REFUSAL].heading = "REFUSED AS";
}

void print_probe_list(FILE *out, const struct probed_files *files, const char *format)
{
	struct table table;

	table_init(&table, columns);
	probed_files_visit(files, add_target, &table);
	if (!strcmp(format, "table"))
		print_text_table(out, &table, (struct text_layout){SIZE_MAX});
	else if (!strcmp(format, "json"))
		print_plain_table_json(out, "probes", &table);
	else
		print_plain_table_csv(out, &table);
	table_deinit(&table);
}
