#include "features/heap/sites.h"

#include "analysis/build_names.h"
#include "base/text.h"
#include "features/heap/hooks.h"
#include "model/language.h"

/* A few that stay, such as the stacks of a runtime's workers, can be spread out by chance. */
#define SLICES_OF_LEAK 5
#define LEAST_SLICES_OF_LEAK 3 /* where a collector has swept only a few */
#define LEAST_LATE_GROWTH 0.1  /* in the second half, as a share of what is alive */

/* Samples do not include the stacks of tasks, and need these to show where tasks pile up. */
static bool is_pooling(const char *function, u32 flags)
{
	for_each_heap_hooks(hooks)
		if (knows_type_traits(flags) && is_listed(hooks->pooling_functions ?: "", function))
			return true;
	return false;
}

static bool is_generic(const char *function)
{
	for_each_heap_hooks(hooks)
		if (is_listed(hooks->generic_functions ?: "", function))
			return true;
	return false;
}

static bool is_allocator_or_container(const struct catalog *catalog, const struct frame *frame)
{
	static const char *const prefixes[] = {
		/* The wrappers of well-known C programs and libraries */
		"xmalloc", "xcalloc", "xrealloc", "xstrdup", "zmalloc", "zcalloc", "zrealloc",
		"ztrymalloc", "ztrycalloc", "ztryrealloc", "g_malloc", "g_realloc", "g_try_malloc",
		"CRYPTO_malloc", "CRYPTO_zalloc", "CRYPTO_realloc", "ngx_alloc", "ngx_calloc",
		"ngx_memalign", "ngx_palloc", "ngx_pcalloc", "ngx_pnalloc", "palloc", "repalloc",
		"AllocSetAlloc", "MemoryContextAlloc", "sqlite3Malloc", "sqlite3MemMalloc",
		/* C++ */
		"operator new", "std::", "__gnu_cxx::",
		/* Rust */
		"alloc::", "core::", "hashbrown::", "<alloc::", "<core::", "<std::", "<hashbrown::",
		"<T as ", "<str as ", "<u8 as ", "<[", "__rust", "__rdl_", "__rg_", NULL};
	static const char *const modules[] = {"libstdc++.",  "libc++.",	    "libjemalloc.",
					      "libtcmalloc", "libmimalloc", NULL};
	const char *name = frame_name(catalog, frame), *file = catalog_string(catalog, frame->file);

	for_each_heap_hooks(hooks)
		if (starts_with_any(name, hooks->library_frames))
			return true;
	return starts_with_any(name, prefixes) ||
	       starts_with_any(frame_module_name(catalog, frame) ?: "", modules) ||
	       is_listed("strdup,strndup,__strdup,__strndup,wcsdup,malloc,calloc,realloc,"
			 "reallocarray,posix_memalign",
			 name) ||
	       starts_with(file, "/rustc/") || strstr(file, "/include/c++/");
}

static bool is_unnamed_part_of_wrapper(const struct catalog *catalog, u32 stack)
{
	const struct frame *frame = innermost_frame_of(catalog, stack);
	const struct frame *caller =
		innermost_frame_of(catalog, catalog_stack(catalog, stack).caller);

	return offset_in_name(frame_name(catalog, frame)) && caller->module == frame->module &&
	       strcasestr(frame_name(catalog, caller), "alloc") &&
	       is_allocator_or_container(catalog, caller);
}

u32 allocating_caller(const struct catalog *catalog, u32 stack, u32 flags)
{
	for (u32 at = stack; at; at = catalog_stack(catalog, at).caller) {
		const struct frame *frame = innermost_frame_of(catalog, at);
		const char *name = frame_name(catalog, frame);
		/* Whatever touches a page first makes it resident, and that is often memset. */
		bool is_library =
			method_of(flags) == METHOD_GROWTH && is_in_c_library(catalog, frame);

		if (is_listed("[incomplete],[cut],_start," TRIMMED_MARK, name))
			break;
		if (is_pooling(name, flags))
			return at;
		if (!is_library && !is_allocator_or_container(catalog, frame) &&
		    !is_unnamed_part_of_wrapper(catalog, at))
			return interpreted_caller(catalog, at);
	}
	/* The runtime allocates for itself too. */
	while (catalog_stack(catalog, stack).caller &&
	       is_generic(frame_name(catalog, innermost_frame_of(catalog, stack))))
		stack = catalog_stack(catalog, stack).caller;
	return stack;
}

u32 heap_site_of(struct heap_sites *sites, const struct catalog *catalog, const struct event *alloc)
{
	u32 caller = allocating_caller(catalog, alloc->stack, alloc->flags);
	u32 frame_id = catalog_stack(catalog, caller).frame;
	const struct frame *frame = catalog_frame(catalog, frame_id);
	enum memory_space space = space_of(alloc->flags);
	u32 pool = space == SPACE_POOL ? alloc->text : 0;
	u32 module = catalog_module(catalog, frame->module)->name;
	const u32 key[] = {frame->name, module, frame->file, frame->line, space, pool};
	const struct heap_site *site =
		keyed_vec_get(&sites->list, key,
			      {frame_id, pool, space, awaits_collector(alloc->flags),
			       is_pooling(frame_name(catalog, frame), alloc->flags)});

	return site - sites->list.items;
}

static void halve(double slices[TREND_SLICES])
{
	for (size_t i = 0; i < TREND_SLICES; i++)
		slices[i] = i < TREND_SLICES / 2 ? slices[2 * i] + slices[2 * i + 1] : 0;
}

static u64 slice_at(const struct heap_sites *sites, u64 time)
{
	return (time >> sites->doublings) / FIRST_SLICE_WIDTH;
}

void heap_sites_allocate(struct heap_sites *sites, u32 site, u64 time, u64 bytes)
{
	for (; slice_at(sites, time) >= TREND_SLICES; sites->doublings++) {
		vec_for_each(each, &sites->list) {
			halve(each->change);
			halve(each->survivors);
		}
	}
	sites->last_birth = max_u64(sites->last_birth, time);
	sites->list.items[site].change[slice_at(sites, time)] += (double)bytes;
	sites->list.items[site].survivors[slice_at(sites, time)] += (double)bytes;
}

void heap_sites_free(struct heap_sites *sites, u32 site, u64 birth, u64 time, u64 bytes)
{
	struct heap_site *freed = &sites->list.items[site];

	freed->change[min_u64(slice_at(sites, time), TREND_SLICES - 1)] -= (double)bytes;
	freed->survivors[min_u64(slice_at(sites, birth), TREND_SLICES - 1)] -= (double)bytes;
}

u64 site_unswept_bytes(const struct heap_sites *sites, u32 site, u64 swept_until)
{
	double bytes = 0;

	for (u64 i = slice_at(sites, swept_until); i < TREND_SLICES; i++)
		bytes += sites->list.items[site].survivors[i];
	return bytes > 0 ? scaled_amount(1, bytes) : 0;
}

/*
 * A table that was filled at the start has no late survivors, and a queue has no earlier ones. A
 * cache that replaces its allocations has both, but does not grow.
 */
bool site_keeps_growing(const struct heap_sites *sites, u32 index, u64 swept_until)
{
	const struct heap_site *site = &sites->list.items[index];
	size_t count = site->is_collected ? slice_at(sites, min_u64(swept_until, sites->last_birth))
					  : slice_at(sites, sites->last_birth) + 1;
	double live = 0, live_at_half = 0;
	size_t with_survivors = 0;
	u32 quarters = 0;

	for (size_t i = 0; i < TREND_SLICES; i++) {
		live += i < count ? site->survivors[i] : 0;
		live_at_half += 2 * i < count ? site->change[i] : 0;
		if (i < count && site->survivors[i] >= 1) {
			with_survivors++;
			quarters |= 1U << 4 * i / count;
		}
	}
	return !site->is_pooled && with_survivors >= LEAST_SLICES_OF_LEAK &&
	       with_survivors >= min_u64(SLICES_OF_LEAK, count / 2) && quarters >> 2 == 3 &&
	       live - live_at_half >= LEAST_LATE_GROWTH * live;
}
