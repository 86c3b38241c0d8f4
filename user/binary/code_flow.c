#include "binary/code_flow.h"

#include "binary/frame_state.h"

#define MAX_DISPATCHER_SIZE 64 /* nodes */
#define MAX_NODES (2 * MIB)
#define STEPS_PER_INSTRUCTION 32 /* bounds the work that failed trials can cause */

static const struct frame_state entry_state = {.height = ENTRY_HEIGHT};

/*
 * Most instructions of a numerical kernel affect neither the stack nor the control flow. These
 * neutral ones are merged into the node of the next, whose address and size include them.
 */
struct node {
	struct instruction insn;
	struct frame_state state;
	u8 merged_size; /* of the merged instructions */
	bool is_reached;
	bool is_entry;
	bool may_be_label;    /* the only sign of an entry is that its address is taken */
	bool precedes_return; /* there is a `ret` before the next entry */
	bool is_shared;
	bool is_seen;	      /* by the search under way */
	bool leads_to_loader; /* an indirect jump, and so no switch */
};

struct visit {
	struct node *node;
	size_t from; /* the visit before it on the way */
};

struct code_flow {
	VEC(struct node) nodes;
	VEC(struct node *) trial;	/* what the current trial has reached */
	VEC(struct node *) after_calls; /* reached calls whose return is still to be followed */
	VEC(struct node *) shared;	/* what it has found to be shared: see share() */
	VEC(struct visit) search;
	size_t steps_left;
};

enum trial_option {
	/* A call may not return, and then what follows it is some other code. */
	THROUGH_CALLS = 1 << 0,
	/* The start is a guess. Without this, gcc's unaligned calls to leaf functions pass. */
	STRICT = 1 << 1,
	SHARING = 1 << 2, /* see share() */
};

struct code_flow *code_flow_create(void)
{
	return NEW(struct code_flow);
}

void code_flow_destroy(struct code_flow *flow)
{
	vec_deinit(&flow->nodes);
	vec_deinit(&flow->trial);
	vec_deinit(&flow->after_calls);
	vec_deinit(&flow->shared);
	vec_deinit(&flow->search);
	free(flow);
}

static bool is_filler(const struct node *node)
{
	return node->insn.flow == FLOW_PADDING || node->insn.flow == FLOW_TRAP;
}

static bool is_all(struct bytes code, u8 byte)
{
	return *code.data == byte && !memcmp(code.data, code.data + 1, code.size - 1);
}

static bool is_neutral(const struct instruction *insn)
{
	return insn->flow == FLOW_NEXT && !insn->effect && !insn->target && !insn->changed &&
	       !insn->move.kind && !insn->link_use;
}

static bool join(struct node *last, const struct node *node)
{
	struct instruction joined = node->insn;
	u8 merged_size = last->insn.size;

	if (!is_neutral(&last->insn) || node->is_entry || is_filler(node) ||
	    joined.effect == EFFECT_SIGNAL_RETURN || merged_size + joined.size > UINT8_MAX)
		return false;
	joined.address -= merged_size;
	joined.size += merged_size;
	last->insn = joined;
	last->merged_size = merged_size;
	return true;
}

u64 code_flow_add(struct code_flow *flow, u64 address, struct bytes code, const range_list *entries)
{
	size_t before = flow->nodes.count, next = vec_count_at_most(entries, address - 1);
	u64 start = address;
	bool has_code = false;

	if (!code.size || is_all(code, 0xcc) || is_all(code, 0))
		return 0;
	while (code.size && flow->nodes.count < MAX_NODES) {
		bool is_entry = false;

		for (; next < entries->count && entries->items[next].start <= address; next++)
			is_entry = true;

		/* Stopping at each known entry brings decoding back in step after any data. */
		u64 room = next < entries->count ? entries->items[next].start - address : code.size;
		struct bytes piece = bytes_slice(code, 0, min_u64(room, code.size));
		struct node node = {decode_instruction(&piece, address), .is_entry = is_entry};

		if (flow->nodes.count == before || !join(vec_last(&flow->nodes), &node))
			vec_push(&flow->nodes, node);
		has_code |= !is_filler(&node);
		address += node.insn.size;
		bytes_take(&code, node.insn.size);
	}
	if (!has_code && !code.size)
		flow->nodes.count = before;
	return flow->nodes.count > before ? address - start : 0;
}

bool code_flow_is_full(const struct code_flow *flow)
{
	return flow->nodes.count == MAX_NODES;
}

static struct node *node_at(const struct code_flow *flow, u64 address)
{
	struct node *node = vec_floor(&flow->nodes, address);

	return node && address - node->insn.address <= node->merged_size ? node : NULL;
}

static struct node *node_after(const struct code_flow *flow, struct node *node)
{
	u64 end = node->insn.address + node->insn.size;

	return node != vec_last(&flow->nodes) && node[1].insn.address == end ? node + 1 : NULL;
}

static bool agree(struct frame_state a, struct frame_state b)
{
	return a.is_root == b.is_root &&
	       (a.is_root || (a.frame_below_cfa && a.frame_below_cfa == b.frame_below_cfa) ||
		(a.height == b.height && (a.height != UNKNOWN_HEIGHT || anchors_agree(&a, &b))));
}

static bool reach(struct code_flow *flow, struct node *node, struct frame_state state)
{
	if (node->is_reached)
		return agree(node->state, state);
	node->is_reached = true;
	node->state = state;
	vec_push(&flow->trial, node);
	return true;
}

static bool may_call(struct frame_state state)
{
	return state.is_root || is_aligned_for_call(state);
}

/* Where a call returns to, unless it looks like the end of the function. */
static struct node *return_site(const struct code_flow *flow, struct node *call)
{
	struct node *site = node_after(flow, call), *code = site;

	while (code && !code->is_entry && code->insn.flow == FLOW_PADDING)
		code = node_after(flow, code);
	return code && !code->is_entry ? site : NULL;
}

static void enqueue(struct code_flow *flow, struct node *node, size_t from)
{
	if (!node || node->is_seen)
		return;
	node->is_seen = true;
	vec_push(&flow->search, {node, from});
}

static bool surely_returns(const struct code_flow *flow, const struct node *call)
{
	const struct node *callee = node_at(flow, call->insn.target);

	return callee ? callee->precedes_return : !call->insn.target;
}

/*
 * Searches from `start` for the nearest `ret`, or the nearest node that has been reached if
 * `accepts_reached`. Returns its visit, or SIZE_MAX.
 */
static size_t find_exit(struct code_flow *flow, struct node *start, bool accepts_reached)
{
	size_t found = SIZE_MAX;

	flow->search.count = 0;
	enqueue(flow, start, SIZE_MAX);
	for (size_t i = 0; i < flow->search.count && found == SIZE_MAX && flow->steps_left; i++) {
		struct node *node = flow->search.items[i].node;
		enum flow kind = node->insn.flow;

		flow->steps_left--;
		if (kind == FLOW_CALL && !surely_returns(flow, node))
			continue;
		if (kind == FLOW_RETURN || (accepts_reached && node->is_reached))
			found = i;
		if (kind == FLOW_JUMP || kind == FLOW_BRANCH)
			enqueue(flow, node_at(flow, node->insn.target), i);
		if (kind == FLOW_CALL)
			enqueue(flow, return_site(flow, node), i);
		if (kind == FLOW_NEXT || kind == FLOW_PADDING || kind == FLOW_BRANCH)
			enqueue(flow, node_after(flow, node), i);
	}
	vec_for_each(seen, &flow->search)
		seen->node->is_seen = false;
	return found;
}

/*
 * Functions in assembly can share code that they leave by a computed jump, each with a frame of its
 * own size. No one rule is right for that code.
 */
static bool share(struct code_flow *flow, struct node *start)
{
	if (find_exit(flow, start, false) != SIZE_MAX)
		return false;
	vec_for_each(seen, &flow->search)
		vec_push(&flow->shared, seen->node);
	return true;
}

/* Several functions' calls of abort() stand in a row, where one seems to return to the next. */
static bool repeats_call(const struct code_flow *flow, const struct node *node)
{
	return node != flow->nodes.items && node->insn.flow == FLOW_CALL &&
	       node[-1].insn.flow == FLOW_CALL && node[-1].insn.target == node->insn.target &&
	       !surely_returns(flow, node);
}

/* Control passes to `next`, which may be another function, or code that we were not given. */
static bool pass_to(struct code_flow *flow, struct node *next, struct frame_state state,
		    unsigned options)
{
	if (next && !next->is_entry)
		return reach(flow, next, state) || repeats_call(flow, next) ||
		       (options & SHARING && share(flow, next));
	/* Unknown code may be this function's own cold part, but an entry is a tail call. */
	return !next || !(options & STRICT) || state.is_root || state.height == ENTRY_HEIGHT;
}

static bool follow(struct code_flow *flow, struct node *node, unsigned options)
{
	const struct instruction *insn = &node->insn;
	struct frame_state state = node->state;
	struct node *site;

	if (!state.is_root && !apply_instruction(&state, insn))
		return false;
	switch (insn->flow) {
	case FLOW_RETURN:
		return !state.is_root &&
		       (state.height == ENTRY_HEIGHT || state.height == UNKNOWN_HEIGHT);
	case FLOW_CALL:
		site = options & THROUGH_CALLS ? return_site(flow, node) : NULL;
		return (!(options & STRICT) || may_call(state)) &&
		       (!site || reach(flow, site, state));
	case FLOW_JUMP:
		return pass_to(flow, node_at(flow, insn->target), state, options);
	case FLOW_BRANCH:
		return pass_to(flow, node_at(flow, insn->target), state, options) &&
		       pass_to(flow, node_after(flow, node), state, 0);
	case FLOW_NEXT:
	case FLOW_PADDING:
		return pass_to(flow, node_after(flow, node), state, 0);
	default:
		return true;
	}
}

/* Follows the code from `start` on, and keeps the result if nothing contradicts it. */
static bool try_from(struct code_flow *flow, struct node *start, struct frame_state state,
		     unsigned options)
{
	flow->trial.count = flow->shared.count = 0;

	bool is_consistent = reach(flow, start, state);

	for (size_t i = 0; i < flow->trial.count && is_consistent; i++) {
		is_consistent = flow->steps_left && follow(flow, flow->trial.items[i], options);
		flow->steps_left -= flow->steps_left > 0;
	}
	vec_for_each(reached, &flow->trial) {
		(*reached)->is_reached = is_consistent;
		if (is_consistent && (*reached)->insn.flow == FLOW_CALL)
			vec_push(&flow->after_calls, *reached);
	}
	vec_for_each(shared, &flow->shared)
		(*shared)->is_shared |= is_consistent;
	return is_consistent;
}

static void follow_returns(struct code_flow *flow)
{
	for (size_t i = 0; i < flow->after_calls.count; i++) {
		struct node *call = flow->after_calls.items[i], *site = return_site(flow, call);

		if (site && !site->is_reached)
			try_from(flow, site, call->state, may_call(call->state) ? STRICT : 0);
	}
	flow->after_calls.count = 0;
}

/* The frame that code begins with, by what it takes off the stack on its way out. */
static bool deduce_frame(struct code_flow *flow, struct node *start, struct frame_state *state)
{
	size_t at = find_exit(flow, start, true);

	if (at == SIZE_MAX)
		return false;

	const struct node *end = flow->search.items[at].node;

	*state = end->is_reached ? end->state : entry_state;
	while ((at = flow->search.items[at].from) != SIZE_MAX)
		if (!undo_instruction(state, &flow->search.items[at].node->insn))
			return false;
	return !end->is_shared && !state->is_root;
}

/* Fails for code that begins without a frame, as a function does. */
static bool try_from_exit(struct code_flow *flow, struct node *start)
{
	struct frame_state state;

	if (!deduce_frame(flow, start, &state) || state.height == ENTRY_HEIGHT ||
	    !try_from(flow, start, state, 0))
		return false;
	start->is_entry = false;
	return true;
}

/*
 * A function may do no more than jump to one of its variants, which follow it. As it never returns,
 * it would be mistaken for a case of any switch.
 */
static bool is_dispatcher(struct code_flow *flow, struct node *start)
{
	struct node *node = start;
	struct frame_state state;

	if (start->insn.address % 16 || find_exit(flow, start, true) != SIZE_MAX)
		return false;
	for (int i = 0; i < MAX_DISPATCHER_SIZE && node && !node->is_reached && !node->is_entry;
	     i++) {
		bool jumps = node->insn.flow == FLOW_INDIRECT_JUMP;

		node = node_after(flow, node);
		if (jumps && node && !node->is_reached && deduce_frame(flow, node, &state))
			return state.height == ENTRY_HEIGHT;
	}
	return false;
}

static void follow_entry(struct code_flow *flow, struct node *start)
{
	if (!try_from(flow, start, entry_state, 0))
		try_from(flow, start, entry_state, SHARING);
}

static bool try_as_entry(struct code_flow *flow, struct node *start, unsigned options)
{
	bool is_consistent = try_from(flow, start, entry_state, options);

	start->is_entry |= is_consistent;
	return is_consistent;
}

static bool try_as_case(struct code_flow *flow, struct node *start, const struct node *last_switch,
			unsigned options)
{
	return last_switch && try_from(flow, start, last_switch->state, options);
}

/* Unreached code is a function called by pointer, a switch's case, or a computed jump's target. */
static bool follow_unreached(struct code_flow *flow, struct node *start,
			     const struct node *last_switch)
{
	if (last_switch && is_dispatcher(flow, start))
		last_switch = NULL;
	return try_from_exit(flow, start) ||
	       try_as_case(flow, start, last_switch, STRICT | THROUGH_CALLS) ||
	       try_as_entry(flow, start, STRICT | THROUGH_CALLS) ||
	       try_as_entry(flow, start, THROUGH_CALLS) ||
	       try_as_case(flow, start, last_switch, STRICT) || try_as_entry(flow, start, STRICT) ||
	       try_as_entry(flow, start, THROUGH_CALLS | SHARING);
}

static void find_entries(struct code_flow *flow)
{
	vec_for_each(node, &flow->nodes) {
		const struct instruction *insn = &node->insn;
		bool is_call = insn->flow == FLOW_CALL;
		/* A lea may also take the address of a label, but functions are aligned. */
		bool names_function =
			is_call || (insn->flow == FLOW_NEXT && insn->target % 16 == 0);
		struct node *target =
			names_function && insn->target ? node_at(flow, insn->target) : NULL;

		if (target && target != node + 1) {
			target->may_be_label =
				!is_call && (target->may_be_label || !target->is_entry);
			target->is_entry = true;
		}
		node->is_entry |= insn->effect == EFFECT_SIGNAL_RETURN;
	}
	for (size_t i = flow->nodes.count; i--;) {
		struct node *node = &flow->nodes.items[i], *next = node_after(flow, node);

		node->precedes_return = node->insn.flow == FLOW_RETURN ||
					(next && !next->is_entry && next->precedes_return);
	}
}

/* The jump that follows, if this pushes a word and is followed by one of that kind. */
static struct node *jump_after_push(const struct code_flow *flow, struct node *node, enum flow kind)
{
	bool is_push = node && node->insn.effect == EFFECT_GROW && node->insn.amount == sizeof(u64);
	struct node *jump = is_push ? node_after(flow, node) : NULL;

	return jump && jump->insn.flow == kind ? jump : NULL;
}

/*
 * To be bound lazily, an entry of a PLT pushes its number and jumps back to the table's header,
 * which pushes a word more and jumps to the loader. Alone, the header would look like a function.
 */
static void follow_lazy_binding(struct code_flow *flow, struct node *push)
{
	struct node *jump = push->is_reached ? NULL : jump_after_push(flow, push, FLOW_JUMP);
	struct node *header = jump ? node_at(flow, jump->insn.target) : NULL;
	struct node *last = jump_after_push(flow, header, FLOW_INDIRECT_JUMP);

	if (last && header < push && !header->is_reached && try_from(flow, push, entry_state, 0))
		header->is_entry = last->leads_to_loader = true;
}

void code_flow_solve(struct code_flow *flow, u64 process_entry)
{
	struct node *first = node_at(flow, process_entry);
	const struct node *last_switch = NULL;
	bool at_block_start = true;

	flow->steps_left = flow->nodes.count * STEPS_PER_INSTRUCTION;
	find_entries(flow);
	/* A library's entry address often just names its first function, which then returns. */
	if (first && try_from(flow, first, (struct frame_state){.is_root = true}, 0))
		first->is_entry = true;
	vec_for_each(node, &flow->nodes)
		if (node->is_entry && !node->may_be_label && !node->is_reached)
			follow_entry(flow, node);
	follow_returns(flow);
	vec_for_each(node, &flow->nodes)
		if (node->may_be_label && !node->is_reached && !try_from_exit(flow, node))
			follow_entry(flow, node);
	follow_returns(flow);
	vec_for_each(node, &flow->nodes)
		follow_lazy_binding(flow, node);

	vec_for_each(node, &flow->nodes) {
		enum flow kind = node->insn.flow;

		if (!node->is_reached && at_block_start && !is_filler(node) &&
		    follow_unreached(flow, node, last_switch))
			follow_returns(flow);
		if (node->is_entry)
			last_switch = NULL;
		if (node->is_reached && kind == FLOW_INDIRECT_JUMP && !node->leads_to_loader &&
		    (!last_switch || node->state.height != ENTRY_HEIGHT))
			last_switch = node;
		if (kind != FLOW_PADDING)
			at_block_start = (kind != FLOW_NEXT && kind != FLOW_BRANCH &&
					  (kind != FLOW_CALL || node->is_reached)) ||
					 !node_after(flow, node);
	}
}

static u32 rule_of(const struct node *node)
{
	if (!node->is_reached || node->is_shared)
		return RULE_NONE;
	if (node->state.is_root)
		return RULE_ROOT;

	u32 rule = rule_of_frame(node->state);

	return rule == RULE_RICH ? RULE_NONE : rule;
}

#define for_each_node_in(node, flow, range)                                                      \
	for (const struct node *node = node_at(flow, (range).start);                             \
	     (node) && (node) <= vec_last(&(flow)->nodes) && (node)->insn.address < (range).end; \
	     (node)++)

void code_flow_rules(const struct code_flow *flow, struct address_range range, rule_visitor *visit,
		     void *context)
{
	bool in_trampoline = false;

	for_each_node_in(node, flow, range) {
		bool starts_trampoline = node->insn.effect == EFFECT_SIGNAL_RETURN;

		/* Return addresses are looked up one byte back, though no call precedes this. */
		if (starts_trampoline)
			visit(context, node->insn.address - 1, RULE_SIGNAL);
		else if (!in_trampoline && (node->is_reached || !is_filler(node)))
			visit(context, node->insn.address, rule_of(node));
		in_trampoline = starts_trampoline;
	}
}

void code_flow_functions(const struct code_flow *flow, struct address_range range,
			 range_list *functions)
{
	size_t before = functions->count;

	for_each_node_in(node, flow, range) {
		if (node->is_entry || (functions->count == before && !is_filler(node)))
			vec_push(functions, {node->insn.address, 0});
		if (functions->count > before)
			vec_last(functions)->end = node->insn.address + node->insn.size;
	}
}
