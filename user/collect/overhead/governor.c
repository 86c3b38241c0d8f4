#include "collect/overhead/governor.h"

#include <math.h>

#include "base/log.h"
#include "base/units.h"
#include "collect/collector.h"
#include "collect/overhead/detaching.h"
#include "collect/overhead/overhead.h"
#include "collect/overhead/probe_meter.h"

#define REPORT_INTERVAL (250 * NS_PER_MS)
#define CHECK_INTERVAL (5 * NS_PER_MS)
#define EASY_CHECK_INTERVAL (20 * NS_PER_MS) /* with no limit */
#define ATTACHING_TIME (4 * NS_PER_MS)	     /* between two checks */
#define NOTABLE_LOSS 0.05		     /* a share of the time, above which sampling starts */
#define LEAST_JUDGED_TIME (2 * NS_PER_MS)
#define FIRST_SAMPLING_TIME (500 * NS_PER_MS) /* fast, so that a short run too has its cost */
#define SAMPLING_LINGERS NS_PER_SECOND
#define NOTABLE_EXCESS 1.2    /* as close as estimates are said to come */
#define MAX_NAMED_FUNCTIONS 6 /* in one note */
#define MAX_NAMED_DETACHMENTS 5
#define MOSTLY_LASTING 0.8 /* with less, the last step of detaching has yet to take effect */

struct governor {
	const struct probe_request *request;
	struct probed_processes *processes;
	volatile struct probe_control *control;
	struct buffer *notes;
	struct probe_meter meter;
	struct overhead overhead;
	u64 windows, unheard_hits;
	u64 due, sampled_since, sampled_until;
	u32 sites_at_trigger, detachments;
	enum probe_state state;
	bool has_default_limit;
};

struct governor *governor_create(struct programs *programs, const struct probe_request *request,
				 struct probed_processes *processes,
				 const u64 hit_costs[COST_KINDS], struct error *error)
{
	struct governor *governor = NEW(struct governor);

	*governor = (struct governor){request, processes, &programs_shared(programs)->probe_control,
				      processes->notes};
	if (!probe_meter_init(&governor->meter, programs, processes, hit_costs, error)) {
		governor_destroy(governor);
		return NULL;
	}
	overhead_init(&governor->overhead, request->max_overhead,
		      processes->needs->may_detach_functions ||
			      !programs_options(programs)->has_multi_links,
		      monotonic_now());
	return governor;
}

void governor_destroy(struct governor *governor)
{
	if (governor)
		probe_meter_deinit(&governor->meter);
	free(governor);
}

static void report(struct governor *governor, struct cost_record record)
{
	append_record(governor->notes, &record.header, RECORD_PROBE_COST, sizeof(record));
}

static struct cost_record end_span(struct governor *governor)
{
	return probe_meter_end_span(&governor->meter,
				    governor->overhead.is_off ? SPAN_PAUSED : SPAN_TRACED);
}

static void begin_period(struct governor *governor)
{
	probe_meter_begin_period(&governor->meter);
	site_store_forget_hits(governor->processes->store);
}

void governor_start(struct governor *governor)
{
	probe_meter_end_span(&governor->meter, SPAN_IDLE);
	governor->control->window = ++governor->windows;
	if (governor->overhead.aim)
		return;
	/* With no limit, a few milliseconds that are misjudged can outweigh all of its own work. */
	governor->sampled_until = monotonic_now() + SAMPLING_LINGERS;
	probe_meter_sample(&governor->meter, SAMPLE_SLOWLY);
}

static void detach_probes(struct governor *governor, enum cut_cause cause)
{
	governor->control->window = 0;

	struct cost_record record =
		cause == CUT_FOR_OVERHEAD ? probe_meter_end_span(&governor->meter, SPAN_ENDS_WINDOW)
					  : end_span(governor);

	record.cut = cause;
	report(governor, record);
	probed_processes_detach(governor->processes, DETACH_TRACING);
}

/* The same site must not be attached twice. */
static void attach_probes(struct governor *governor, enum detach_scope still_detached)
{
	uprobes_await_closing(governor->processes->uprobes);
	probed_processes_detach(governor->processes, still_detached);
	probed_processes_catch_up(governor->processes, 0);
}

static void end_window(struct governor *governor, u64 lost_ns)
{
	detach_probes(governor, CUT_FOR_OVERHEAD);
	overhead_end_window(&governor->overhead, monotonic_now(), lost_ns);
	begin_period(governor);
	if (governor->meter.sampling)
		probe_meter_sample(&governor->meter, SAMPLE_SLOWLY);
}

/* The probes cost from when the first is attached, so that is when the period begins. */
static void begin_window(struct governor *governor)
{
	begin_period(governor);
	attach_probes(governor, DETACH_NONE);
	report(governor, probe_meter_end_span(&governor->meter, SPAN_PAUSED));
	governor->control->window = ++governor->windows;
	governor->sampled_until = monotonic_now() + SAMPLING_LINGERS;
	if (governor->meter.sampling)
		probe_meter_sample(&governor->meter, SAMPLE_FOR_ESTIMATES);
}

/* A target's counter shows nothing before a second window, and a short run may end before that. */
static void end_pause_if_due(struct governor *governor, u64 now, u64 lost_ns)
{
	struct overhead *overhead = &governor->overhead;

	if (overhead_allows_window(overhead, now, lost_ns))
		overhead_begin_window(overhead, now);
	else if (overhead_allows_brief_window(overhead) &&
		 window_scaling_is_uncertain(&governor->meter.scaling))
		overhead_begin_brief_window(overhead, now, lost_ns);
	else
		return;
	begin_window(governor);
}

static void report_detached(struct governor *governor, const site_numbers *entries, u64 now)
{
	const struct site_store *store = governor->processes->store;
	auto_buffer struct buffer names = {0};

	for (size_t i = 0; i < entries->count; i++) {
		struct taken_off_record record = {{now}, entries->items[i]};

		append_record(governor->notes, &record.header, RECORD_TAKEN_OFF, sizeof(record));
		if (i < MAX_NAMED_FUNCTIONS)
			buffer_format(&names, "%s%.60s", i ? ", " : "",
				      site_store_site(store, entries->items[i])->target->name);
	}
	if (entries->count > MAX_NAMED_FUNCTIONS)
		buffer_format(&names, " and %zu more", entries->count - MAX_NAMED_FUNCTIONS);
	if (!governor->detachments++)
		append_note(governor->notes,
			    "too hot to be timed within --max-overhead, and so without figures: "
			    "%s. --max-overhead off times all",
			    buffer_string(&names));
	else if (governor->detachments <= MAX_NAMED_DETACHMENTS)
		append_note(governor->notes, "too hot as well: %s", buffer_string(&names));
	else
		append_note(governor->notes, "yet more were too hot; --view calls shows all");
}

/* `share` is that of the time which the probes take. Returns false if that would not help. */
static bool detach_hottest(struct governor *governor, u64 now, double share)
{
	auto_vec site_numbers entries = {0};

	if (detach_optional_sites(governor->processes->store)) {
		probed_processes_relink(governor->processes);
		return true;
	}
	if (!detach_hot_functions(governor->processes->store,
				  overhead_affordable_part(&governor->overhead, share), &entries))
		return false;
	probed_processes_relink(governor->processes);
	log_debug("probes took %.1f%% of the time, so %zu functions were taken off in %s",
		  100 * share, entries.count, format_duration(monotonic_now() - now).text);
	report_detached(governor, &entries, now);
	return true;
}

/* Returns false if no function is to blame. */
static bool cut_cost(struct governor *governor, u64 now, u64 lost_ns)
{
	struct overhead *overhead = &governor->overhead;
	double lasting = lasting_part_of_cost(governor->processes->store);
	double share = fmin((double)lost_ns / (double)(now - overhead->period_start), 1);

	if (lasting >= MOSTLY_LASTING && !detach_hottest(governor, now, lasting * share))
		return false;
	overhead_note_detaching(overhead, monotonic_now());
	begin_period(governor);
	return true;
}

/* Thousands of probes take long to attach, and the first may be the hottest. */
static u64 attaching_time(const struct governor *governor)
{
	return governor->overhead.aim && governor->processes->needs->may_detach_functions
		       ? ATTACHING_TIME
		       : 0;
}

bool governor_attach(struct governor *governor, struct error *error)
{
	struct overhead *overhead = &governor->overhead;

	while (probed_processes_attach(governor->processes, attaching_time(governor), error)) {
		if (probed_processes_are_attached(governor->processes))
			return true;

		u64 lost_ns = probe_meter_read(&governor->meter), now = monotonic_now();

		if (overhead_is_exceeded(overhead, now, lost_ns)) {
			cut_cost(governor, now, lost_ns);
		} else if (overhead_renew(overhead, now, lost_ns)) {
			if (governor->detachments)
				overhead_note_detaching(overhead, now);
			begin_period(governor);
		}
	}
	return false;
}

static void choose_sampling(struct governor *governor, u64 now, u64 lost_ns)
{
	const struct overhead *overhead = &governor->overhead;
	u64 elapsed = now - overhead->period_start;
	bool needs_estimates = overhead_is_too_high(overhead, now, lost_ns);

	if (elapsed < LEAST_JUDGED_TIME)
		return;
	if (needs_estimates || (double)lost_ns > NOTABLE_LOSS * (double)elapsed ||
	    (double)lost_ns > NOTABLE_LOSS * (double)EASY_CHECK_INTERVAL * 4) {
		governor->sampled_since = governor->sampled_since ?: now;
		governor->sampled_until = now + SAMPLING_LINGERS;
	}

	enum sampling wanted = now >= governor->sampled_until ? SAMPLE_NOT
			       : needs_estimates	      ? SAMPLE_FOR_ESTIMATES
			       : now < governor->sampled_since + FIRST_SAMPLING_TIME
				       ? SAMPLE_FAST
				       : SAMPLE_SLOWLY;

	if (!wanted != !governor->meter.sampling)
		report(governor, end_span(governor));
	probe_meter_sample(&governor->meter, wanted);
}

static void keep_limit(struct governor *governor)
{
	struct overhead *overhead = &governor->overhead;
	u64 lost_ns = probe_meter_read(&governor->meter), now = monotonic_now();

	if (overhead->is_off) {
		if (uprobes_are_closed(governor->processes->uprobes))
			end_pause_if_due(governor, now, lost_ns);
	} else if (overhead_is_exceeded(overhead, now, lost_ns) &&
		   overhead_has_seen_enough(overhead, probe_meter_cost(&governor->meter))) {
		if (!cut_cost(governor, now, lost_ns))
			end_window(governor, lost_ns);
		return;
	} else {
		choose_sampling(governor, now, lost_ns);
		if (overhead_renew(overhead, now, lost_ns))
			begin_period(governor);
	}
	/* Estimates go by a window's last span, which must not be a sliver. */
	if (now >= governor->meter.at_span.time + REPORT_INTERVAL &&
	    (overhead->is_off || !overhead_is_near(overhead, lost_ns)))
		report(governor, end_span(governor));
}

/* BPF has ignored the hits of a while, and no call that was open then can be trusted. */
static void resume_recording(struct governor *governor)
{
	struct cost_record record = end_span(governor);

	if (governor->control->window)
		governor->control->window = ++governor->windows;
	governor->control->is_unheard = false;

	u64 unheard = programs_probe_tally(governor->meter.programs).unheard_hits;

	record.cut = CUT_UNHEARD;
	record.unheard_hits = unheard - governor->unheard_hits;
	record.cost_may_be_low = true;
	governor->unheard_hits = unheard;
	report(governor, record);
}

static void drop_spent_triggers(struct governor *governor)
{
	struct site_store *store = governor->processes->store;

	if (!governor->request->start_at.count || governor->control->phase == PROBES_AWAIT_START ||
	    governor->sites_at_trigger == site_store_count(store))
		return;
	governor->sites_at_trigger = site_store_count(store);
	if (detach_start_triggers(store))
		probed_processes_relink(governor->processes);
}

u64 governor_step(struct governor *governor)
{
	const struct probe_request *request = governor->request;

	probed_processes_catch_up(governor->processes, attaching_time(governor));

	bool is_attaching = !probed_processes_are_attached(governor->processes);

	if (governor->state)
		return is_attaching ? 0 : UINT64_MAX;
	if (governor->processes->default_overhead && !request->sets_overhead &&
	    !governor->has_default_limit) {
		governor->has_default_limit = true;
		overhead_init(&governor->overhead, governor->processes->default_overhead, false,
			      monotonic_now());
		begin_period(governor);
		governor->due = 0;
	}
	if (monotonic_now() < governor->due && !is_attaching)
		return governor->due;
	if (governor->control->is_unheard)
		resume_recording(governor);
	drop_spent_triggers(governor);
	keep_limit(governor);
	governor->due =
		monotonic_now() + (governor->overhead.aim ? CHECK_INTERVAL : EASY_CHECK_INTERVAL);
	return is_attaching ? 0 : governor->due;
}

void governor_replace_probes(struct governor *governor)
{
	u64 began = monotonic_now();

	/* Such plans may have been made, but never used. */
	if (!governor->processes->may_have_return_probes)
		return;
	if (governor->processes->detached) {
		probed_processes_detach(governor->processes, governor->processes->detached);
		return;
	}
	detach_probes(governor, CUT_FOR_NEW_PLANS);
	attach_probes(governor, DETACH_NONE);
	governor->control->window = ++governor->windows;
	append_note(governor->notes,
		    "code came that can switch stacks, so return probes were replaced; the events "
		    "of those %s are missing",
		    format_duration(monotonic_now() - began).text);
}

/* The accounts of --max-overhead stand still during an idle interval. */
void governor_set_state(struct governor *governor, enum probe_state state)
{
	enum probe_state before = governor->state;
	bool is_off = governor->overhead.is_off;

	if (state == before)
		return;
	governor->state = state;
	if (!before) {
		detach_probes(governor, CUT_FOR_IDLE);
		probe_meter_sample(&governor->meter, SAMPLE_NOT);
	}
	if (state == PROBES_SUSPENDED) {
		probed_processes_detach(governor->processes, DETACH_ALL);
		uprobes_await_closing(governor->processes->uprobes);
		return;
	}
	attach_probes(governor, is_off || state ? DETACH_TRACING : DETACH_NONE);
	if (state)
		return;

	struct cost_record idle = probe_meter_end_span(&governor->meter, SPAN_IDLE);

	begin_period(governor);
	if (is_off) {
		probe_meter_sample(&governor->meter, SAMPLE_SLOWLY);
		return;
	}
	/* The windows around an idle interval stand for it, as if the probes had been attached. */
	if (before == PROBES_IDLE)
		report(governor, idle);
	overhead_begin_window(&governor->overhead, monotonic_now());
	governor->control->window = ++governor->windows;
}

void governor_finish(struct governor *governor)
{
	const struct window_scaling *scaling = &governor->meter.scaling;

	if (governor->control->is_unheard)
		resume_recording(governor);
	if (!governor->state)
		report(governor, end_span(governor));
	probe_meter_sample(&governor->meter, SAMPLE_NOT);

	/* How many times the estimates are what they would be, were they scaled by the clock. */
	double excess = scaling->covered_ns ? scaling->represented_ns / scaling->covered_ns : 1;

	if (excess > NOTABLE_EXCESS)
		append_note(governor->notes,
			    "the estimates go by the target's progress, so for any work that goes "
			    "by a timer they are up to %.1f times too high; --max-overhead off "
			    "counts exactly",
			    excess);
	if (window_scaling_is_uncertain(scaling)) {
		append_loss(governor->notes, LOSS_UNPROBED, 0, "");
		append_note(governor->notes,
			    "probes slowed the target too much for its own pace to be measured "
			    "well, so the estimates may be too low; %s",
			    governor->processes->needs->overhead_advice
				    ?: "--max-overhead off counts exactly");
	} else if (window_scaling_small_basis(scaling)) {
		append_note(governor->notes,
			    "the estimates are rough, as they rest on only %s of the target's "
			    "work; run longer, or raise --max-overhead",
			    format_duration(window_scaling_small_basis(scaling)).text);
	}
}
