/*
 * libprofbpf-alloc.so, which is preloaded into a target. It passes each call on to the real
 * allocator, and fires a USDT for allocations that it picks: each byte has the same small chance.
 *
 * It takes no lock and allocates nothing, so it is as safe in a signal handler or after a fork as
 * the allocator is. Of the C library it uses only what musl has too.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "abi/heap/sampler.h"
#include "preload/bypass.h"
#include "profbpf.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)

#define BUCKET_BITS 16
#define BUCKET_SIZE 16
#define EARLY_BYTES 16384

static __thread __attribute__((tls_model("initial-exec"))) struct {
	int64_t bytes_left; /* until the next sample */
	uint64_t random;    /* 0 until the thread has drawn */
	void *latest;	    /* so that one function which calls another counts once */
} thread;

/* The sampled allocations. Nearly every free reads only a count, and those fit the CPU's cache. */
static uint8_t counts[1 << BUCKET_BITS];
static void *buckets[1 << BUCKET_BITS][BUCKET_SIZE];

static uint64_t mean_bytes = DEFAULT_SAMPLE_BYTES;

static size_t bucket_of(const void *pointer)
{
	return (uintptr_t)pointer * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS);
}

static bool exchange_in_bucket(void *pointer, void *from, void *to)
{
	for (size_t i = 0; i < BUCKET_SIZE; i++) {
		void **slot = &buckets[bucket_of(pointer)][i], *expected = from;

		if (__atomic_load_n(slot, __ATOMIC_RELAXED) == from &&
		    __atomic_compare_exchange_n(slot, &expected, to, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED)) {
			__atomic_fetch_add(&counts[bucket_of(pointer)], to ? 1 : -1,
					   __ATOMIC_RELAXED);
			return true;
		}
	}
	return false;
}

static inline bool forget(void *pointer)
{
	return !LIKELY(!__atomic_load_n(&counts[bucket_of(pointer)], __ATOMIC_RELAXED)) &&
	       pointer && exchange_in_bucket(pointer, pointer, NULL);
}

/* Exponentially distributed. The series is that of the logarithm, as a target may have no libm. */
static int64_t draw_distance(void)
{
	uint64_t bits = thread.random += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	bits = (bits ^ bits >> 31) | 1;

	int halvings = __builtin_clzll(bits);
	double fraction = (double)(bits << halvings) * 0x1p-64, sum = 0;
	double ratio = (1 - fraction) / (1 + fraction), power = ratio;

	for (int n = 1; n < 12; n += 2) {
		sum += 2 * power / n;
		power *= ratio * ratio;
	}
	return (int64_t)((double)mean_bytes * (sum + halvings * 0.693147180559945));
}

static uint64_t read_ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#endif
}

static RARE void sample(void *pointer, size_t size)
{
	if (!thread.random) {
		thread.random = read_ticks() ^ (uintptr_t)&thread;
		thread.bytes_left += draw_distance();
		if (thread.bytes_left >= 0)
			return;
	}
	thread.bytes_left = draw_distance();
	if (!PROFBPF_IS_HEARD_())
		return;
	report_unprobed_bypass();
	forget(pointer); /* if its last free went past us */
	if (!exchange_in_bucket(pointer, NULL, pointer))
		pointer = NULL;
	PROFBPF_PROBE_("sample", "8@%0 8@%1 8@%2", "r"(pointer), "r"(size), "r"(mean_bytes));
}

/* Clear `thread.latest` before the call that gives the pointer. */
static inline void *count(void *pointer, size_t size)
{
	if (LIKELY(pointer && pointer != thread.latest)) {
		thread.latest = pointer;
		thread.bytes_left -= (int64_t)(size ?: 1);
		if (!LIKELY(thread.bytes_left >= 0))
			sample(pointer, size);
	}
	return pointer;
}

static inline void count_free(void *pointer)
{
	if (forget(pointer))
		PROFBPF_PROBE_("sample_freed", "8@%0", "r"(pointer));
}

static inline bool begin_move(void *pointer)
{
	bool was_sampled = forget(pointer);

	if (was_sampled)
		PROFBPF_PROBE_("sample_moves", "8@%0", "r"(pointer));
	return was_sampled;
}

static RARE void end_move(void *pointer, uint64_t is_freed)
{
	if (!is_freed)
		exchange_in_bucket(pointer, NULL, pointer);
	PROFBPF_PROBE_("sample_settled", "8@%0", "r"(is_freed));
}

/* Before glibc 2.34, dlsym allocates. It gets this, which is never freed. */
static _Alignas(16) char early_memory[EARLY_BYTES];
static size_t early_used;
static __thread __attribute__((tls_model("initial-exec"))) volatile bool is_looking_up;

static RARE void *allocate_early(size_t size)
{
	size_t rounded = size < EARLY_BYTES ? (size | 15) + 1 : EARLY_BYTES + 1;
	size_t start = __atomic_fetch_add(&early_used, rounded, __ATOMIC_RELAXED);

	return start + rounded <= EARLY_BYTES ? early_memory + start : NULL;
}

static inline bool is_early(const void *pointer)
{
	return (uintptr_t)pointer - (uintptr_t)early_memory < EARLY_BYTES;
}

static RARE void *look_up(void **next, const char *name)
{
	if (is_looking_up)
		return NULL;
	is_looking_up = true;
	*next = dlsym(RTLD_NEXT, name);
	is_looking_up = false;
	return *next;
}

/* The function that this one interposes, or NULL if there is none yet. */
#define NEXT(function, name)                                                              \
	({                                                                                \
		static void *next_;                                                       \
		(__typeof__(&(function)))(LIKELY(next_) ? next_ : look_up(&next_, name)); \
	})

EXPORTED void *malloc(size_t size)
{
	void *(*next)(size_t) = NEXT(malloc, "malloc");

	thread.latest = NULL;
	return LIKELY(next) ? count(next(size), size) : allocate_early(size);
}

EXPORTED void *calloc(size_t number, size_t size)
{
	void *(*next)(size_t, size_t) = NEXT(calloc, "calloc");

	thread.latest = NULL;
	return LIKELY(next) ? count(next(number, size), number * size)
			    : allocate_early(number * size);
}

EXPORTED void free(void *pointer)
{
	void (*next)(void *) = NEXT(free, "free");

	count_free(pointer);
	if (LIKELY(next && !is_early(pointer)))
		next(pointer);
}

/* reallocarray calls this. */
EXPORTED void *realloc(void *pointer, size_t size)
{
	void *(*next)(void *, size_t) = NEXT(realloc, "realloc");

	if (!next || is_early(pointer))
		return NULL;

	bool was_sampled = begin_move(pointer);

	thread.latest = NULL;

	void *moved = next(pointer, size);

	if (was_sampled)
		end_move(pointer, moved || !size);
	return count(moved, size);
}

EXPORTED void *reallocarray(void *pointer, size_t number, size_t size)
{
	size_t total;

	return realloc(pointer, __builtin_mul_overflow(number, size, &total) ? SIZE_MAX : total);
}

EXPORTED int posix_memalign(void **pointer, size_t alignment, size_t size)
{
	int (*next)(void **, size_t, size_t) = NEXT(posix_memalign, "posix_memalign");

	thread.latest = NULL;

	int error = next ? next(pointer, alignment, size) : ENOMEM;

	if (!error)
		count(*pointer, size);
	return error;
}

#define ALIGNED_ALLOCATOR(function)                                        \
	EXPORTED void *function(size_t alignment, size_t size);            \
	EXPORTED void *function(size_t alignment, size_t size)             \
	{                                                                  \
		void *(*next)(size_t, size_t) = NEXT(function, #function); \
		thread.latest = NULL;                                      \
		return next ? count(next(alignment, size), size) : NULL;   \
	}

ALIGNED_ALLOCATOR(aligned_alloc)
ALIGNED_ALLOCATOR(memalign)

#define PAGE_ALLOCATOR(function)                                   \
	EXPORTED void *function(size_t size);                      \
	EXPORTED void *function(size_t size)                       \
	{                                                          \
		void *(*next)(size_t) = NEXT(function, #function); \
		thread.latest = NULL;                              \
		return next ? count(next(size), size) : NULL;      \
	}

PAGE_ALLOCATOR(valloc)
PAGE_ALLOCATOR(pvalloc)

/*
 * Allocators such as jemalloc have C++ operators that do not call malloc. Where the C++ library
 * came later with a plugin, none is next, and we do what its own would.
 */
static RARE void *next_operator(void **next, const char *name)
{
	*next = dlsym(RTLD_NEXT, name);
	if (!*next) {
		dlerror();
		*next = next;
	}
	return *next;
}

#define NEXT_OPERATOR(function, name)                                               \
	({                                                                          \
		static void *next_;                                                 \
		void *found_ = LIKELY(next_) ? next_ : next_operator(&next_, name); \
		(__typeof__(&(function)))(found_ == &next_ ? NULL : found_);        \
	})

typedef void *new_operator(size_t size, size_t second, size_t third);

/* Only the C++ library can call the new-handler, and throw. */
static RARE void *new_without_next(const char *name, size_t size, size_t second, size_t third)
{
	void *pointer = NULL;

	if (!strstr(name, "align_val_t"))
		pointer = malloc(size ?: 1);
	else if (posix_memalign(&pointer, second < sizeof(void *) ? sizeof(void *) : second,
				size ?: 1))
		pointer = NULL;
	if (pointer)
		return pointer;

	void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD)
				?: dlopen("libc++.so.1", RTLD_LAZY | RTLD_NOLOAD);
	new_operator *own = library ? (new_operator *)dlsym(library, name) : NULL;

	if (!own && !strstr(name, "nothrow"))
		abort();
	return own ? own(size, second, third) : NULL;
}

/* The arguments that an operator does not have are registers that it ignores. */
#define NEW_OPERATOR(symbol)                                                          \
	EXPORTED new_operator symbol;                                                 \
	void *symbol(size_t size, size_t second, size_t third)                        \
	{                                                                             \
		new_operator *next = NEXT_OPERATOR(symbol, #symbol);                  \
                                                                                      \
		thread.latest = NULL;                                                 \
		return LIKELY(next) ? count(next(size, second, third), size)          \
				    : new_without_next(#symbol, size, second, third); \
	}

typedef void delete_operator(void *pointer, size_t second, size_t third);

#define DELETE_OPERATOR(symbol)                                         \
	EXPORTED delete_operator symbol;                                \
	void symbol(void *pointer, size_t second, size_t third)         \
	{                                                               \
		delete_operator *next = NEXT_OPERATOR(symbol, #symbol); \
                                                                        \
		count_free(pointer);                                    \
		if (LIKELY(next))                                       \
			next(pointer, second, third);                   \
		else                                                    \
			free(pointer);                                  \
	}

#define OPERATORS(ending)               \
	NEW_OPERATOR(_Znwm##ending)     \
	NEW_OPERATOR(_Znam##ending)     \
	DELETE_OPERATOR(_ZdlPv##ending) \
	DELETE_OPERATOR(_ZdaPv##ending)

OPERATORS()
OPERATORS(RKSt9nothrow_t)
OPERATORS(St11align_val_t)
OPERATORS(St11align_val_tRKSt9nothrow_t)
DELETE_OPERATOR(_ZdlPvm)
DELETE_OPERATOR(_ZdaPvm)
DELETE_OPERATOR(_ZdlPvmSt11align_val_t)
DELETE_OPERATOR(_ZdaPvmSt11align_val_t)

__attribute__((constructor)) static void start(void)
{
	const char *text = getenv(SAMPLE_BYTES_VARIABLE);
	uint64_t bytes = 0;

	for (; text && *text >= '0' && *text <= '9' && bytes <= MAX_SAMPLE_BYTES; text++)
		bytes = bytes * 10 + (*text - '0');
	if (bytes && bytes <= MAX_SAMPLE_BYTES) {
		mean_bytes = bytes;
		thread.bytes_left = thread.random = 0;
	}
}
