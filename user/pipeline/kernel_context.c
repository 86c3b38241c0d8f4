#include "pipeline/kernel_context.h"

#include "base/text.h"

/* What a function's name begins with, and what that shows about an interrupt that it runs in. */
static const struct {
	const char *prefix;
	enum kernel_context context;
} topics[] = {
	{"hrtimer_", CONTEXT_TIMER},
	{"__hrtimer_", CONTEXT_TIMER},
	{"call_timer_fn", CONTEXT_TIMER},
	{"run_timer_softirq", CONTEXT_TIMER},
	{"net_rx_action", CONTEXT_NETWORK},
	{"net_tx_action", CONTEXT_NETWORK},
	{"blk_", CONTEXT_DISK},
	{"bio_endio", CONTEXT_DISK},
};

static const char *const interrupt_entries[] = {
	"asm_sysvec_",	"asm_common_interrupt", "asm_fred_entrypoint",
	"irq_exit_rcu", "__do_softirq",		"handle_softirqs",
	"el1h_64_irq",	"el0t_64_irq",		NULL};

static enum kernel_context topic_of(const char *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(topics); i++)
		if (starts_with(function, topics[i].prefix))
			return topics[i].context;
	return CONTEXT_UNKNOWN;
}

enum kernel_context kernel_context_of(struct namer *namer, struct kernel_stack stack)
{
	enum kernel_context topic = CONTEXT_UNKNOWN;
	bool has_names = false, is_interrupt = false, is_local_packet = false;

	for (size_t i = 0; i < stack.count; i++) {
		const char *function = namer_kernel_function(namer, kernel_stack_address(stack, i));

		has_names |= *function;
		is_local_packet |= !strcmp(function, "process_backlog");
		/* A packet over loopback is received on the spot, by the thread that sends it. */
		if (is_local_packet && !strcmp(function, "__local_bh_enable_ip"))
			return CONTEXT_TASK;
		topic = topic || is_interrupt ? topic : topic_of(function);
		is_interrupt |= starts_with_any(function, interrupt_entries);
		if ((starts_with(function, "asm_") || ends_with(function, "_64_irq")) &&
		    is_interrupt)
			break;
	}
	if (is_interrupt)
		return topic ?: CONTEXT_INTERRUPT;
	return has_names ? CONTEXT_TASK : CONTEXT_UNKNOWN;
}

const char *kernel_context_name(enum kernel_context context)
{
	static const char *const names[] = {
		[CONTEXT_TIMER] = "[timer]",
		[CONTEXT_NETWORK] = "[network]",
		[CONTEXT_DISK] = "[disk]",
		[CONTEXT_INTERRUPT] = "[interrupt]",
	};

	return names[context];
}
