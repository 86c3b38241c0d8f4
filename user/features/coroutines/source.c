#include "collect/source.h"

#include "binary/idioms.h"
#include "collect/probes/probed_process.h"
#include "features/coroutines/hooks.h"

#define COROUTINES_ORDER 30

static bool plan_runtimes(const struct file_planning *planning, struct error *error)
{
	planning->totals->has_found |= plan_coroutines(planning->plan, planning->binary);
	return true;
}

static const char *explain_nothing(const struct plan_totals *totals)
{
	return machine.follows_all_runtimes
		       ? "--coro finds no runtime that it knows; C++20 and Nim need their symbols, "
			 "so do not strip them, and any other runtime needs the PROFBPF_CORO_ "
			 "macros"
		       : "--coro finds no runtime that it knows; on " MACHINE_NAME
			 " those are Go and asyncio, and any other runtime needs the PROFBPF_CORO_ "
			 "macros";
}

/* The plan's notes say which. */
static bool report_unseen(struct probed_process *process, const struct code *code,
			  struct buffer *records)
{
	if (probed_file_plan(code->file, COROUTINES_ORDER)->has_unseen)
		append_loss(records, LOSS_UNSEEN_COROUTINES, process->pid, "");
	return true;
}

static const struct plan_type coroutine_plan = {
	.order = COROUTINES_ORDER,
	.plan = plan_runtimes,
	.explain_nothing = explain_nothing,
	.report_gaps = report_unseen,
};

static bool configure(const struct collector_options *options, struct source_needs *needs)
{
	if (!options->probes.has_coroutines)
		return false;
	use_plan(needs, (struct plan_use){&coroutine_plan});
	needs->traces = true;
	return true;
}

const struct source coroutines_source = {.configure = configure};
