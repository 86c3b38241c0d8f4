#include "collect/source.h"

#include "binary/idioms.h"
#include "collect/probes/probed_processes.h"
#include "features/calls/calls.h"
#include "features/coroutines/coroutines.h"
#include "features/coroutines/hooks.h"
#include "programs.skel.h"

#define NONE_FOUND(why)                               \
	"--coro finds no runtime that it knows; " why \
	", and any other runtime needs the PROFBPF_CORO_ macros"

static bool plan_runtimes(const struct file_planning *planning, struct error *error)
{
	planning->totals->has_found |= plan_coroutines(planning->plan, planning->binary);
	return true;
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
	.order = COROUTINES_ORDER, .plan = plan_runtimes, .report_gaps = report_unseen};

static const struct bpf_part chains_part = {.constant = BPF_CONSTANT(reads_chains)};
static const struct bpf_part stacks_part = {.maps = {{"sent_stacks", SENT_STACK_SLOTS}}};

static bool configure(const struct collector_options *options, struct source_needs *needs)
{
	const struct calls_options *calls = options_of(options->features, &calls_feature);
	bool is_on = is_switched_on(options->features, &coroutines_feature);

	/* The calls of async functions are timed by these hooks too. */
	if (!is_on && !calls->patterns.count)
		return false;
	use_bpf(&needs->bpf, &chains_part);
	if (!is_on)
		return true;
	use_plan(needs,
		 (struct plan_use){&coroutine_plan,
				   machine.follows_all_runtimes
					   ? NONE_FOUND(NEEDS_SYMBOLS)
					   : NONE_FOUND("on " MACHINE_NAME
							" those are " FOLLOWED_ON_ANY_MACHINE)});
	run_set_modes(&needs->run, &coroutines_feature, true);
	explain_if_empty(needs, 1,
			 "No coroutine was seen to run. Those that stay parked are not seen; nor "
			 "are those of runtimes other than " FOLLOWED);
	use_bpf(&needs->bpf, &stacks_part);
	needs->bpf.probes_take_stacks = needs->bpf.probes_sleep = true;
	return true;
}

static void add_late_files(const struct collector_options *options, path_list *files,
			   path_list *environment)
{
	for_each_coroutine_hooks(hooks)
		if (hooks->add_late_files && files->count)
			hooks->add_late_files(*files->items, files);
}

static const struct record_type record_types[] = {
	{RECORD_SHARED_CHAIN, DROP_SHARED_STACK, .has_stack = true},
	{0},
};

const struct source coroutines_source = {
	.records = record_types, .configure = configure, .prepare_command = add_late_files};
