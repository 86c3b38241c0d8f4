/*
 * glibc, musl, jemalloc, tcmalloc and mimalloc, by the names of their functions.
 * The other half is bpf/sources/heap/allocators.h.
 */
#include "abi/heap.h"
#include "base/text.h"
#include "binary/pointers.h"
#include "features/heap/hooks.h"
#include "planner/function_names.h"
#include "planner/plan.h"

/* A function that has no arguments here frees its first. */
struct allocator_function {
	const char *names; /* joined with commas */
	struct allocator_arguments arguments;
	bool throws;
};

static const struct allocator_function common_functions[] = {
	{"malloc,valloc,pvalloc,mallocx", {1}},
	{"calloc", {1, 2}},
	{"memalign,aligned_alloc", {2}},
	{"posix_memalign", {3, .result = 1}},
	{"realloc,rallocx", {2, .pointer = 1}},
	{"reallocarray", {2, 3, .pointer = 1}},
	{"free,cfree,dallocx,sdallocx,free_sized,free_aligned_sized"},
	{0},
};

static const struct allocator_function mimalloc_functions[] = {
	{"zalloc,malloc_small,zalloc_small,malloc_aligned,zalloc_aligned,malloc_aligned_at", {1}},
	{"mallocn,calloc_aligned", {1, 2}},
	{"rezalloc,realloc_aligned,rezalloc_aligned", {2, .pointer = 1}},
	{"reallocn,recalloc", {2, 3, .pointer = 1}},
	{"heap_malloc,heap_zalloc,heap_malloc_small,heap_malloc_aligned,heap_zalloc_aligned", {2}},
	{"heap_calloc,heap_mallocn", {2, 3}},
	{"heap_realloc,heap_realloc_aligned", {3, .pointer = 2}},
	{"new,new_aligned,new_nothrow,new_aligned_nothrow", {1}, .throws = true},
	{"new_n", {1, 2}, .throws = true},
	{"free_size,free_aligned,free_size_aligned"},
	{0},
};

/* The C++ libraries' own call malloc and free, but these allocators' do not. */
static const struct allocator_function operators[] = {
	{"_Znwm,_Znam,_ZnwmRKSt9nothrow_t,_ZnamRKSt9nothrow_t,_ZnwmSt11align_val_t,"
	 "_ZnamSt11align_val_t,_ZnwmSt11align_val_tRKSt9nothrow_t,"
	 "_ZnamSt11align_val_tRKSt9nothrow_t",
	 {1},
	 .throws = true},
	{"_ZdlPv,_ZdaPv,_ZdlPvm,_ZdaPvm,_ZdlPvRKSt9nothrow_t,_ZdaPvRKSt9nothrow_t,"
	 "_ZdlPvSt11align_val_t,_ZdaPvSt11align_val_t,_ZdlPvmSt11align_val_t,"
	 "_ZdaPvmSt11align_val_t,_ZdlPvSt11align_val_tRKSt9nothrow_t,"
	 "_ZdaPvSt11align_val_tRKSt9nothrow_t"},
	{0},
};

/* Any of its marks shows that a prefix is the allocator's, and no other library's. */
static const struct family {
	const char *prefix, *marks;
	const struct allocator_function *more;
	bool has_operators;
} families[] = {
	{"", "__libc_malloc,__libc_malloc_impl,__freadptr"},
	{"", "mallctl", .has_operators = true},
	{"je_", "je_malloc,je_mallocx", .has_operators = true},
	{"_rjem_", "_rjem_malloc,_rjem_mallocx"},
	{"tc_", "tc_newarray,tc_version", .has_operators = true},
	{"mi_", "mi_version,_mi_malloc_generic", mimalloc_functions, true},
};

#define THROWER "__cxa_allocate_exception"

static struct leeway keeping(struct allocator_arguments arguments)
{
	static const u32 bits[] = {0, 1U << ARGUMENT_1, 1U << ARGUMENT_2, 1U << ARGUMENT_3,
				   1U << ARGUMENT_4};

	return (struct leeway){bits[arguments.size] | bits[arguments.count] |
				       bits[arguments.pointer] | bits[arguments.result],
			       .passes_faults = true};
}

/* NULL if it cannot be decoded. */
static struct probe_target *add_function(struct hook_planning *planning, u64 entry,
					 struct function_body *body)
{
	auto_free char *name = function_name_at(planning->binary, entry);
	struct probe_target *target =
		plan_add_target(planning->plan, planning->binary, name, entry);

	if (function_body_init(body, planning->binary, entry))
		return target;
	target->refusal = UNDECODABLE;
	return NULL;
}

static void add_exit(struct hook_planning *planning, struct probe_target *target, struct site site,
		     u8 result_place)
{
	struct probe_site *probe =
		&plan_add_site(planning->plan, planning->binary, target, PROBE_ALLOCATED, site)
			 ->probe;

	probe->flags = TAKES_ORIGIN;
	allocator_arguments_of(probe)->pointer = result_place;
	target->exit_cost = max_u64(target->exit_cost, site.cost);
}

/* A call through the PLT is taken to stay within the allocator, if that has such a function. */
static void follow_tail_call(struct hook_planning *planning, struct probe_target *target,
			     const struct tail_call *call, address_list *callees)
{
	const struct binary *binary = planning->binary;
	const struct symbol *symbol = symbols_at(&binary->symbols, call->target);
	const char *import = import_at(binary, call->target), *whole = symbol ? symbol->name : "";
	auto_free char *name = xstrndup(whole, strcspn(whole, "@"));
	u64 callee = import ? function_with_alias(binary, name) : call->target;

	/* These return their first argument. */
	if (strstr(name, "memset") || strstr(name, "memcpy") || strstr(name, "memmove"))
		add_exit(planning, target, site_at_jump(&call->insn), 1);
	else if (callee ? !add_address(callees, callee, MAX_TAIL_CALLEES) : !strstr(name, "alloc"))
		target->refusal = "it can end in a function whose return cannot be seen";
}

static void add_own_exits(struct hook_planning *planning, struct probe_target *target,
			  bool stores_result)
{
	struct leeway leeway = {1U << RESULT_REGISTER, !stores_result, .is_untimed = true};
	auto_vec address_list callees = {0};
	auto_vec site_list sites = {0};

	vec_push(&callees, target->address);
	for (size_t i = 0; i < callees.count; i++) {
		auto_body struct function_body body = {0};

		if (!function_body_init(&body, planning->binary, callees.items[i]) ||
		    !find_exits(&body, leeway, &sites))
			target->refusal = "one of its returns cannot be probed";
		vec_for_each(call, &body.tail_calls)
			follow_tail_call(planning, target, call, &callees);
	}
	vec_for_each(site, &sites)
		add_exit(planning, target, *site, 0);
}

/* A return probe is used only with `may_probe_return`; probe_safety.h says where that is safe. */
static void plan_allocating(struct hook_planning *planning, u64 entry,
			    struct allocator_arguments arguments, bool may_probe_return)
{
	auto_body struct function_body body = {0};
	struct probe_target *target = add_function(planning, entry, &body);

	if (!target)
		return;

	struct site start = find_entry(&body, keeping(arguments));
	struct site for_return = find_entry_for_return(&body, keeping(arguments));

	if (may_probe_return && for_return.cost <= start.cost) {
		struct planned_site *site =
			plan_add_site(planning->plan, planning->binary, target, PROBE_ALLOCATED,
				      return_probe_site(for_return.address));

		site->is_return = true;
		site->probe.flags = TAKES_ORIGIN | SITE_IN_CALLER;
		target->ending = ENDS_BY_RETURN_PROBE;
		start = for_return;
	} else {
		add_own_exits(planning, target, arguments.result);
	}
	target->entry_cost = start.cost;
	*allocator_arguments_of(
		&plan_add_site(planning->plan, planning->binary, target, PROBE_ALLOCATING, start)
			 ->probe) = arguments;
}

/* For PROBE_FREE and PROBE_THROWING, which need only the entry. */
static void plan_allocator_entry(struct hook_planning *planning, u64 entry, enum probe_role role)
{
	auto_body struct function_body body = {0};
	struct probe_target *target = add_function(planning, entry, &body);

	if (!target)
		return;

	struct site start = find_entry(
		&body, keeping((struct allocator_arguments){.pointer = role == PROBE_FREE}));

	target->is_mark = true;
	target->entry_cost = start.cost;
	plan_add_site(planning->plan, planning->binary, target, role, start);
}

struct search {
	struct heap_planning *planning;
	struct symbols candidates; /* with all the names of each address */
	struct map planned;
	bool is_known; /* so its functions neither unwind nor look at their return address */
};

static bool is_candidate(const char *name)
{
	return strstr(name, "alloc") || strstr(name, "fre") || strstr(name, "memalign") ||
	       strstr(name, "mallctl") || starts_with(name, "_Zn") || starts_with(name, "_Zd") ||
	       starts_with(name, "mi_") || starts_with(name, "tc_");
}

static bool has_any(const struct search *search, const char *names)
{
	return vec_find(symbol, &search->candidates.sorted, is_listed(names, symbol->name));
}

static void plan_function(struct search *search, u64 entry, const struct allocator_function *what)
{
	struct heap_planning *planning = search->planning;

	if (map_get(&search->planned, entry) || !load_for_hooks(&planning->hooks))
		return;
	map_put(&search->planned, entry, true);
	if (what->arguments.size)
		plan_allocating(&planning->hooks, entry, what->arguments,
				planning->may_probe_returns && search->is_known && !what->throws);
	else if (planning->is_exact)
		plan_allocator_entry(&planning->hooks, entry, PROBE_FREE);
}

static void plan_functions(struct search *search, const char *prefix,
			   const struct allocator_function *functions)
{
	for (; functions && functions->names; functions++)
		vec_for_each(symbol, &search->candidates.sorted)
			if (starts_with(symbol->name, prefix) &&
			    is_listed(functions->names, symbol->name + strlen(prefix)))
				plan_function(search, symbol->address, functions);
}

/* Our library cannot wrap these, as programs detect their allocator by looking for them. */
static bool is_extension(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (*families[i].prefix && starts_with(name, families[i].prefix) &&
		    (strstr(name, "alloc") || strstr(name, "free") || strstr(name, "new")))
			return true;
	return is_listed("mallocx,rallocx,dallocx,sdallocx", name);
}

static void find_bypass(const struct search *search)
{
	const struct binary *binary = search->planning->hooks.binary;
	struct heap_traits *traits = &search->planning->traits;

	for_each_dynamic_symbol(symbol, binary->elf)
		if (symbol.is_defined)
			traits->exports_malloc |= !strcmp(symbol.name, "malloc");
		else if (is_listed("__libc_malloc,__libc_calloc,__libc_realloc,__libc_memalign",
				   symbol.name))
			traits->bypass = BYPASSES;
		else if (!traits->bypass && is_extension(symbol.name))
			traits->bypass = BYPASSES_IF_LINKED;
	traits->has_own_malloc = search->planned.count && !binary->functions &&
				 binary->elf->is_program &&
				 !strstr(path_basename(binary->source->path), ".so");
	/* Our library wraps an exported malloc. Any other allocator is private to the file. */
	if (traits->exports_malloc)
		traits->bypass = NO_BYPASS;
	else if (search->planned.count)
		traits->bypass = BYPASSES;
}

static bool has_text_at(const struct elf_file *file, u64 address, const char *text)
{
	auto_buffer struct buffer storage = {0};

	return bytes_start_with(elf_file_read(file, address, strlen(text), &storage), text,
				strlen(text));
}

/* By how its messages begin: what stands before and after that word. */
static bool has_allocator_messages(const struct elf_file *file)
{
	static const char word[] = "malloc";
	static const char *const around[][2] = {{"<je", ">: "}, {"mi", ": "}, {"tc", ": "}};
	auto_vec address_list places = {0};
	bool has_any = false;

	find_bytes(file, bytes_of(word, strlen(word)), &places);
	vec_for_each(place, &places)
		for (size_t i = 0; i < ARRAY_SIZE(around); i++)
			has_any |= has_text_at(file, *place - strlen(around[i][0]), around[i][0]) &&
				   has_text_at(file, *place + strlen(word), around[i][1]);
	return has_any;
}

static void find_stripped_allocator(struct heap_planning *planning)
{
	static const struct hidden_heap stripped = {
		"its allocator is linked in and has no symbols, so those allocations are missing; "
		"do not strip it, or use --alloc=growth"};
	const struct binary *binary = planning->hooks.binary;

	if (planning->has_allocator || binary->functions || binary->debug ||
	    elf_file_section(binary->elf, ".symtab"))
		return;
	if (planning->traits.is_static ||
	    (uses_any(binary, "mmap,mmap64,sbrk,__sbrk") && has_allocator_messages(binary->elf)))
		planning->traits.hidden = &stripped;
}

static void plan_allocators(struct heap_planning *planning)
{
	struct hook_planning *hooks = &planning->hooks;
	struct search search = {planning};

	if (planning->kind == PROBE_SAMPLERS || is_sampling_library(hooks->binary->source->path))
		return;
	symbols_add_file(&search.candidates, hooks->binary->elf);
	symbols_add_file(&search.candidates, hooks->binary->debug);
	vec_keep_if(each, &search.candidates.sorted,
		    is_candidate(each->name) && !each->is_indirect);
	for (const struct family *family = families; family < families + ARRAY_SIZE(families);
	     family++) {
		if (!has_any(&search, family->marks))
			continue;
		search.is_known = true;
		plan_functions(&search, "", family->has_operators ? operators : NULL);
		plan_functions(&search, family->prefix, family->more);
		plan_functions(&search, family->prefix, common_functions);
	}
	if (has_any(&search, "malloc") && has_any(&search, "free"))
		plan_functions(&search, "", common_functions);
	find_bypass(&search);
	planning->has_allocator |= search.planned.count;
	vec_for_each(symbol, &search.candidates.sorted)
		if (!strcmp(symbol->name, THROWER) && load_for_hooks(hooks))
			plan_allocator_entry(hooks, symbol->address, PROBE_THROWING);
	vec_for_each(site, &hooks->plan->sites)
		site->owner = site->owner ?: hooks->owner;
	if (planning->kind == PROBE_ALLOCATORS)
		find_stripped_allocator(planning);
	symbols_deinit(&search.candidates);
	map_deinit(&search.planned);
}

struct last_free {
	u64 address, cfa;
	const struct planned_site *site;
};

/* delete calls free, and realloc may. A program that frees twice does so with one function. */
static bool is_repeated(struct heap_process *process, const struct probe_hit *hit, u64 address)
{
	struct last_free *last =
		map_get_or_new(&process->last_frees, hit->at.tid, struct last_free);
	bool is_nested =
		last->address == address && last->site != hit->site && hit->at.cfa <= last->cfa;

	*last = (struct last_free){address, hit->at.cfa, hit->site};
	return is_nested || allocations_moving(&process->live, hit->at.tid) == address;
}

/* As a thread ends, glibc frees once more what it had kept in that thread's cache. */
static bool is_internal_free(const struct heap_process *heap, const struct probe_hit *hit,
			     u64 return_address, u32 caller)
{
	const struct catalog *catalog = heap->namer->catalog;
	const struct mapping *mapping = mapping_of_hit(hit);

	if (mapping && strstr(path_basename(mapping->binary->source->path), ".so"))
		return mapping == address_space_find(heap->space, return_address);
	return is_listed("tcache_thread_shutdown,__malloc_arena_thread_freeres",
			 frame_name(catalog, innermost_frame_of(catalog, caller)));
}

/* For an allocation that was never seen. */
static void free_unknown(struct heap_process *process, const struct probe_hit *hit)
{
	u64 return_address = hit->record->return_address;
	struct allocation unknown = allocation_at(hit, hit->record->address, 0, 0);

	if (return_address)
		unknown.origin.stack =
			namer_push_user(process->namer, 0, process->space, return_address - 1);
	if (!is_internal_free(process, hit, return_address, unknown.origin.stack))
		heap_free_unknown(process, &unknown);
}

static void decode_allocator(struct heap_process *process, const struct probe_hit *hit)
{
	const struct probe_record *record = hit->record;
	struct live_allocations *live = &process->live;

	/*
	 * If it is not known, nothing is lost by taking it for freed at once. Our library may have
	 * reported the same move already.
	 */
	if (hit->site->probe.role == PROBE_ALLOCATING) {
		if (!(is_bypass_hit(hit) &&
		      allocations_moving(live, hit->at.tid) == record->address) &&
		    !allocations_begin_move(live, record->address, freeing_at(hit)))
			free_unknown(process, hit);
	} else if (hit->site->probe.role == PROBE_FREE) {
		bool is_known = allocations_free(live, (struct allocation_key){record->address},
						 freeing_at(hit));

		if (!is_repeated(process, hit, record->address) && !is_known)
			free_unknown(process, hit);
	} else {
		struct allocation allocation = allocation_at(hit, record->address, record->size, 0);
		/* Our library has sampled that call. If the stack was lost, we assume so. */
		bool is_sampled = is_bypass_hit(hit) && hit->stack.flags & STACK_MAY_PASS_LIBRARY;

		allocations_settle_move(live, allocation.address || !allocation.size,
					freeing_at(hit));
		if (allocation.address && !is_sampled)
			heap_allocate(process, &allocation);
	}
}

extern const struct heap_hooks mapping_hooks;

const struct heap_hooks allocator_hooks = {plan_allocators, decode_allocator,
					   .next = &mapping_hooks};
