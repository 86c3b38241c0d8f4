#include "collect/source.h"

#include "base/text.h"
#include "binary/idioms.h"
#include "collect/probes/probed_processes.h"
#include "collect/probes/uprobe_support.h"
#include "features/calls/async_plan.h"
#include "features/calls/calls.h"
#include "features/calls/hooks.h"
#include "features/calls/plan.h"
#include "programs.skel.h"

#define MAX_TRACED_FUNCTIONS 10000

static const struct calls_options *own_options(const struct collector_options *options)
{
	return options_of(options->features, &calls_feature);
}

static bool plan_matches(const struct file_planning *planning, struct error *error)
{
	auto_vec match_list ordinary = {0};

	find_async_functions(planning, &ordinary);

	size_t wanted = planning->totals->matched + ordinary.count;

	if (wanted > MAX_TRACED_FUNCTIONS && !planning->options->probes.only_lists)
		return error_set(error,
				 "--calls matches %s functions, with those of %s, and the limit is "
				 "%s; name a MODULE, or --exclude some (--list shows them)",
				 format_count(wanted).text,
				 path_basename(planning->binary->source->path),
				 format_count(MAX_TRACED_FUNCTIONS).text);
	plan_calls(planning->plan, planning->binary, &ordinary,
		   own_options(planning->options)->counters);
	planning->totals->matched = wanted;
	if (wanted)
		planning->totals->if_none = NONE_CAN_BE_PROBED;
	vec_for_each(target, &planning->plan->targets)
		planning->totals->has_found |= !(*target)->refusal;
	return true;
}

static bool report_inlined_calls(struct probed_process *process, const struct code *code,
				 struct buffer *records)
{
	const struct plan *plan = probed_file_plan(code->file, CALLS_ORDER);
	const struct probe_target *first = NULL;
	size_t count = 0;

	vec_for_each(each, &plan->targets) {
		const struct probe_target *target = *each;

		if (target->is_also_inlined) {
			first = first ?: target;
			count += first == target || strcmp(first->name, target->name) != 0;
		}
	}
	if (!first || !plan->sites.count || code->is_copy)
		return true;

	auto_free char *others = xasprintf(", as are %s more", format_count(count - 1).text);
	auto_free char *note = xasprintf(
		"%.200s in %.100s is also inlined in some callers%s, and those calls are not "
		"counted; build it as noinline to count all",
		first->name, path_basename(code->file->source.path), count > 1 ? others : "");

	append_loss(records, LOSS_INLINED_CALLS, process->pid, note);
	return true;
}

static void plan_new_caller(const struct file_planning *planning, u64 return_address,
			    struct probe_target *callee)
{
	plan_return_site(planning->plan, planning->binary, return_address, callee,
			 own_options(planning->options)->counters);
}

static const struct plan_type call_plan = {
	.order = CALLS_ORDER,
	.plan = plan_matches,
	.report_gaps = report_inlined_calls,
	.plan_return_site = plan_new_caller,
};

static bool plan_exits(const struct file_planning *planning, struct error *error)
{
	plan_nonlocal_exits(planning->plan, planning->binary);
	return true;
}

static bool has_calls_probed(struct probed_process *process)
{
	return vec_find(code, &process->code,
			probed_file_plan(code->file, CALLS_ORDER)->sites.count);
}

static const struct plan_type nonlocal_exit_plan = {
	.order = 10,
	.is_on_demand = true,
	.is_auxiliary = true,
	.plan = plan_exits,
	.is_needed = has_calls_probed,
};

static const struct bpf_part clock_part = {"follow_clocks,forget_clock",
					   {{"thread_clocks", MAX_PROBED_THREADS}},
					   .constant = BPF_CONSTANT(counts_time_off_cpu)};
static const struct bpf_part counter_part = {.constant = BPF_CONSTANT(reads_counters)};

static bool configure(const struct collector_options *options, struct source_needs *needs)
{
	const struct calls_options *own = own_options(options);

	use_plan(needs, (struct plan_use){&nonlocal_exit_plan});
	if (own->counters & KERNEL_COUNTERS)
		use_bpf(&needs->bpf, &counter_part);
	if (own->counters & COUNTER_CPU)
		use_bpf(&needs->bpf, &clock_part);
	needs->bpf.probes_sleep |= !!(own->counters & COUNTER_STATEMENT);
	needs->run.feature_fields[calls_events.settings_field] = own->counters;
	needs->probes.takes_counters = own->counters & KERNEL_COUNTERS;
	if (!own->patterns.count)
		return false;
	use_plan(needs,
		 (struct plan_use){&call_plan,
				   "--exclude leaves none of the functions that --calls matches",
				   "--calls", &own->patterns, &own->excluded});
	use_plan(needs, (struct plan_use){&async_plan});
	run_set_modes(&needs->run, &calls_feature, true);
	explain_if_empty(needs, 2, NO_PROBE_REACHED);
	needs->bpf.probes_take_stacks = needs->probes.may_detach_functions = true;
	return true;
}

static void examine_probe_stack(struct doctor *doctor, const struct programs *programs)
{
	const char *topic = "preempted probes";

	if (find_stack_kind(programs_fd(programs, "take_hit")) == STACK_HIDDEN)
		doctor->report(doctor, LIMITED, topic,
			       "avoid the shared stack of Linux 6.13 and later, but that cannot be "
			       "checked; it takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
	else if (find_usual_probe_stack() == STACK_OF_CPU)
		doctor->report(doctor, WORKS, topic,
			       "can crash this kernel, which gives them one stack for each CPU; "
			       "profbpf's keep their thread's");
	else
		doctor->report(doctor, WORKS, topic, "keep their thread's stack");
}

static void examine(struct doctor *doctor, bool of_bpf)
{
	if (!of_bpf)
		return;

	struct error error;
	struct programs *programs = programs_create(
		&(struct program_options){.has_probes = true, .probes_take_stacks = true}, &error);

	if (!programs)
		doctor->report(doctor, LIMITED, "--calls, --zones", "%s", error.message);
	else if (programs_options(programs)->has_multi_links)
		doctor->report(
			doctor, WORKS, "--calls, --zones", "with multi-uprobe links%s",
			!machine.may_probe_returns || return_probes_are_safe()
				? ""
				: "; --alloc avoids return probes, which seccomp can punish here");
	else
		doctor->report(doctor, LIMITED, "--calls, --zones",
			       "at most %u probes, each slow to remove; Linux 6.10 or later takes "
			       "thousands",
			       MAX_SINGLE_PROBES);
	if (programs)
		examine_probe_stack(doctor, programs);
	programs_destroy(programs);
}

const struct source calls_source = {.configure = configure, .examine = examine};
