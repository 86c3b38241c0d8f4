#include "collect/source.h"

#include "abi/zones.h"
#include "features/calls/hooks.h"
#include "features/zones/zones.h"
#include "planner/hook_plan.h"

#define NO_MARKS "--zones finds no marks; they need profbpf.h, and a build without PROFBPF_DISABLE"

static const struct mark_form {
	const char *name, *arguments;
	enum probe_role role;
	enum mark_kind mark;
} forms[] = {
	{"zone_begin", "VTFN", PROBE_ZONE_BEGIN, MARK_ZONE_BEGIN},
	{"zone_end", "V", PROBE_ZONE_END, MARK_ZONE_END},
	{"zone_text", "T", PROBE_MARK, MARK_ZONE_TEXT},
	{"zone_value", "N", PROBE_MARK, MARK_ZONE_VALUE},
	{"zone_name", "T", PROBE_MARK, MARK_ZONE_NAME},
	{"frame_mark", "TFN", PROBE_MARK, MARK_FRAME},
	{"frame_start", "TFN", PROBE_MARK, MARK_FRAME_START},
	{"frame_end", "T", PROBE_MARK, MARK_FRAME_END},
	{"message", "TFN", PROBE_MARK, MARK_MESSAGE},
	{"plot", "TFNN", PROBE_MARK, MARK_PLOT},
	{"thread_name", "T", PROBE_MARK, MARK_THREAD_NAME},
};

static void plan_mark(const struct file_planning *planning, const struct usdt *usdt,
		      const struct mark_form *form)
{
	struct planned_site *site =
		plan_usdt(planning->plan, planning->binary, usdt, form->arguments, form->role);

	if (!site)
		return;
	site->hook = form->mark;
	planning->totals->has_found = true;
	if (form->role == PROBE_ZONE_BEGIN)
		plan_add_arg(planning->plan, (struct fetch_arg){VALUE_OF(REGISTER_SP)});
}

static bool plan_zones(const struct file_planning *planning, struct error *error)
{
	for_each_usdt(usdt, planning->binary->elf, MARK_PROVIDER)
		for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
			if (!strcmp(usdt.name, forms[i].name))
				plan_mark(planning, &usdt, &forms[i]);
	return true;
}

/* A mark's nop can be the site of a function's entry or exit too. */
const struct plan_type zone_plan = {CALLS_ORDER, .plan = plan_zones};

static bool configure(const struct collector_options *options, struct source_needs *needs)
{
	if (!is_switched_on(options->features, &zones_feature))
		return false;
	use_plan(needs, (struct plan_use){&zone_plan, NO_MARKS});
	run_set_modes(&needs->run, &zones_feature, true);
	explain_if_empty(needs, 2, NO_PROBE_REACHED);
	needs->bpf.probes_take_stacks = needs->bpf.probes_sleep = true;
	return true;
}

const struct source zones_source = {.configure = configure};
