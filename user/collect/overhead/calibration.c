#include "collect/overhead/calibration.h"

#include <fcntl.h>
#include <link.h>

#define ROUNDS 15
#define CALLS_IN_ROUND 16
#define INTERRUPTS 32
#define SLOWEST_INTERRUPT 2  /* times the lower quartile */
#define SHARED_HIT_DIVISOR 8 /* running the program is about that part of a hit */

#define PROBED_FUNCTION(name, code)                                                \
	__asm__(".pushsection .text\n.balign 4\n" #name ":\n.cfi_startproc\n" code \
		"\nret\n.cfi_endproc\n"                                            \
		".popsection");                                                    \
	void name(void) __attribute__((visibility("hidden"))) /* NOLINT: a name */

PROBED_FUNCTION(calibrate_emulated, EMULATED_CODE);
PROBED_FUNCTION(calibrate_returning, EMULATED_CODE);
PROBED_FUNCTION(calibrate_stepped, STEPPED_CODE);

/* Turns an address in this program, which is the first object, into its offset in the file. */
static int find_offset(struct dl_phdr_info *object, size_t size, void *context)
{
	u64 *address = context, in_file = *address - object->dlpi_addr;

	for (const Elf64_Phdr *segment = object->dlpi_phdr;
	     segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
		if (segment->p_type == PT_LOAD && in_file - segment->p_vaddr < segment->p_filesz)
			*address = in_file - segment->p_vaddr + segment->p_offset;
	return true;
}

static void add_site(struct plan *plan, void (*function)(void), enum probe_cost cost)
{
	bool is_return = cost == COST_RETURN;
	struct planned_site site = {
		.offset = (uintptr_t)function,
		.probe = {{OPERAND_REGISTER, REGISTER_SP, is_return ? -8 : 0},
			  .role = is_return ? PROBE_EXIT : PROBE_ENTER,
			  .cost = cost,
			  .condition = CONDITION_ALWAYS,
			  .flags = SITE_CALIBRATES},
		.is_return = is_return,
	};

	dl_iterate_phdr(find_offset, &site.offset);
	vec_push(&plan->sites, site);
}

static u64 median_time(void (*function)(void))
{
	u64 times[ROUNDS];

	for (size_t round = 0; round < ROUNDS; round++) {
		u64 start = monotonic_now();

		for (size_t i = 0; i < CALLS_IN_ROUND; i++)
			function();
		times[round] = (monotonic_now() - start) / CALLS_IN_ROUND;
	}
	sort_items(times, ROUNDS, sizeof(*times), compare_leading_u64);
	return times[ROUNDS / 2];
}

bool measure_hit_costs(struct uprobes *uprobes, struct site_store *store, bool with_returns,
		       u64 costs[COST_KINDS], link_list *links, struct error *error)
{
	auto_close int self = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	SCOPED(plan) plan = {0};

	add_site(&plan, calibrate_emulated, COST_EMULATED);
	add_site(&plan, calibrate_stepped, COST_STEPPED);
	if (with_returns) {
		add_site(&plan, calibrate_returning, COST_RETURN);
		add_site(&plan, calibrate_returning, COST_EMULATED);
	}

	const struct stored_plan *stored = site_store_add(store, &plan, 0, "profbpf itself", error);

	if (!stored)
		return false;
	vec_for_each(group, &stored->groups)
		if (!uprobes_attach_group(uprobes, *group, getpid(), self, links, error))
			return false;
	/* The first hits can take a quarter longer than later ones, so they only warm up. */
	median_time(calibrate_emulated);
	costs[COST_STEPPED] = median_time(calibrate_stepped);
	costs[COST_EMULATED] = median_time(calibrate_emulated);
	costs[COST_RETURN] = max_u64(median_time(calibrate_returning), costs[COST_EMULATED]) -
			     costs[COST_EMULATED];
	costs[COST_SHARED] = costs[COST_EMULATED] / SHARED_HIT_DIVISOR;
	return true;
}

/*
 * A round holds one interrupt, and that is the longest time between two looks at the clock. The
 * slow ones count too, but not a wait for the CPU.
 */
u64 measure_interrupt_cost(u64 period_ns)
{
	u64 gaps[INTERRUPTS] = {0}, now = monotonic_now(), sum = 0;

	for (size_t round = 0; round < INTERRUPTS; round++) {
		for (u64 end = now + period_ns; now < end;) {
			u64 before = now;

			now = monotonic_now();
			gaps[round] = max_u64(gaps[round], now - before);
		}
	}
	sort_items(gaps, INTERRUPTS, sizeof(*gaps), compare_leading_u64);
	for (size_t round = 0; round < INTERRUPTS; round++)
		sum += min_u64(gaps[round], SLOWEST_INTERRUPT * gaps[INTERRUPTS / 4]);
	return sum / INTERRUPTS;
}
