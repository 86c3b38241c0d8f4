/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lets a program tell profbpf what it is working on. One header for C11 and C++17, with GCC or
 * Clang, and nothing to link. It makes no system call and allocates nothing.
 *
 *	profbpf_tag("route", "/search");	until it is changed, or untagged
 *	PROFBPF_TAG_SCOPE("tenant", name);	until the end of the block
 *	PROFBPF_ZONE("parse");			timed until the end of the block, by --zones
 *
 * Labels belong to the calling thread. A signal handler must not change them. With PROFBPF_DISABLE
 * defined, nothing of all this is left in the program.
 */
#ifndef PROFBPF_H
#define PROFBPF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROFBPF_MAX_LABELS 16
/* In bytes. Longer ones are cut between two characters, and end in an ellipsis. */
#define PROFBPF_MAX_KEY 64
#define PROFBPF_MAX_VALUE 256

/*
 * Adds a label, or gives its key a new value. Both are copied, and a NULL value removes the label.
 * Returns false if the thread has PROFBPF_MAX_LABELS others already.
 */
static inline bool profbpf_tag(const char *key, const char *value);
static inline void profbpf_untag(const char *key);
/* NULL if there is none. The text lasts until that label changes. */
static inline const char *profbpf_lookup(const char *key);

/* Tags until the end of the block, and then gives the key its outer value back, or removes it. */
#define PROFBPF_TAG_SCOPE(key, value) PROFBPF_TAG_SCOPE_(key, value)

/*
 * A copy of a thread's labels, to take along with a task. It holds no pointers; zeroed, it is
 * empty.
 */
struct profbpf_labels;
static inline void profbpf_capture(struct profbpf_labels *labels);
/* Replaces all of the thread's labels. NULL removes them. */
static inline void profbpf_apply(const struct profbpf_labels *labels);

/* Applies them until the end of the block, and then restores those from before. */
#define PROFBPF_APPLY_SCOPE(labels) PROFBPF_APPLY_SCOPE_(labels)

/*
 * Marks, which `profbpf --zones` records. Their arguments are evaluated only while it listens.
 * Texts are copied at once, up to 255 bytes.
 */

/* From here to the end of the block. Zones nest. */
#define PROFBPF_ZONE(name) PROFBPF_ZONE_(PROFBPF_EXPAND_(profbpf_zone_, __COUNTER__), name)
/* These are for the thread's innermost zone. A text is added as a line; the others replace. */
#define PROFBPF_ZONE_TEXT(text) PROFBPF_MARK_(profbpf_zone_text_(text))
#define PROFBPF_ZONE_VALUE(integer) \
	PROFBPF_MARK_(profbpf_zone_value_(PROFBPF_AS_(int64_t, integer)))
#define PROFBPF_ZONE_NAME(name) PROFBPF_MARK_(profbpf_zone_name_(name))

/* Ends a frame and begins the next. The name may be NULL. */
#define PROFBPF_FRAME_MARK(name) PROFBPF_MARK_(profbpf_frame_mark_(name, __FILE__, __LINE__))
/* For frames with pauses between them. One may end on another thread than it started on. */
#define PROFBPF_FRAME_START(name) PROFBPF_MARK_(profbpf_frame_start_(name, __FILE__, __LINE__))
#define PROFBPF_FRAME_END(name) PROFBPF_MARK_(profbpf_frame_end_(name))

#define PROFBPF_MESSAGE(text) PROFBPF_MARK_(profbpf_message_(text, __FILE__, __LINE__))
#define PROFBPF_PLOT(name, number) \
	PROFBPF_MARK_(profbpf_plot_(name, __FILE__, __LINE__, PROFBPF_AS_(double, number)))
#define PROFBPF_THREAD_NAME(name) PROFBPF_MARK_(profbpf_thread_name_(name))

/*
 * For `profbpf --coro`, from a scheduler that it does not know. An ID is a pointer or an integer,
 * and may be used again once its coroutine has finished. One that runs within another is nested.
 */
#define PROFBPF_CORO_CREATED(id, name) \
	PROFBPF_MARK_(profbpf_coro_created_(PROFBPF_ID_(id), name, __FILE__, __LINE__))
#define PROFBPF_CORO_WOKEN(id) PROFBPF_MARK_(profbpf_coro_woken_(PROFBPF_ID_(id)))
#define PROFBPF_CORO_RUNNING(id) PROFBPF_MARK_(profbpf_coro_running_(PROFBPF_ID_(id)))
#define PROFBPF_CORO_PAUSED(id) PROFBPF_MARK_(profbpf_coro_paused_(PROFBPF_ID_(id)))
/* Each of these also ends its run. */
#define PROFBPF_CORO_COMPLETED(id) PROFBPF_MARK_(profbpf_coro_completed_(PROFBPF_ID_(id)))
#define PROFBPF_CORO_FAILED(id) PROFBPF_MARK_(profbpf_coro_failed_(PROFBPF_ID_(id)))
#define PROFBPF_CORO_CANCELLED(id) PROFBPF_MARK_(profbpf_coro_cancelled_(PROFBPF_ID_(id)))
/* One that is finished as it is made. */
#define PROFBPF_CORO_STILLBORN(name) \
	PROFBPF_MARK_(profbpf_coro_stillborn_(0, name, __FILE__, __LINE__))

/*
 * The allocations of an allocator of the program's own. Each pool has its own addresses.
 * Mark a block after it is allocated, and before it is freed. To discard a pool frees all of it.
 */
#define PROFBPF_ALLOC(block, size, pool) \
	PROFBPF_MARK_(profbpf_pool_alloc_(PROFBPF_ID_(block), PROFBPF_ID_(size), pool))
#define PROFBPF_FREE(block, pool) PROFBPF_MARK_(profbpf_pool_free_(PROFBPF_ID_(block), pool))
#define PROFBPF_DISCARD(pool) PROFBPF_MARK_(profbpf_pool_discard_(pool))

/* The rest is how it works. Names that end in an underscore may change. */

#define PROFBPF_JOIN_(a, b) a##b
#define PROFBPF_EXPAND_(a, b) PROFBPF_JOIN_(a, b)
#define PROFBPF_UNIQUE_(name) PROFBPF_EXPAND_(name, __LINE__)

#ifdef __cplusplus
#define PROFBPF_AS_(type, value) static_cast<type>(value)
#else
#define PROFBPF_AS_(type, value) (type)(value)
#endif

#define PROFBPF_ID_(id) ((uint64_t)(id))
#define PROFBPF_INLINE_ static inline __attribute__((always_inline, unused))

/* What stands under a mark, and a function that returns the address of a thread's labels. */
#if defined(__x86_64__) && defined(__LP64__)
#define PROFBPF_SITE_ "nop"
#define PROFBPF_FINDER_                                  \
	"endbr64\n"                                      \
	"\tpush %%rax\n"                                 \
	"\t.byte 0x66\n"                                 \
	"\tleaq profbpf_thread_v1@tlsgd(%%rip), %%rdi\n" \
	"\t.byte 0x66, 0x66, 0x48\n"                     \
	"\tcall __tls_get_addr@PLT\n"                    \
	"\tpop %%rcx\n"                                  \
	"\tret\n"
#elif defined(__aarch64__) && defined(__LP64__)
#define PROFBPF_SITE_ "b .+4" /* every kernel emulates that, and only new ones a nop */
#define PROFBPF_FINDER_                                     \
	"hint 34\n"                                         \
	"\tstp x29, x30, [sp, -16]!\n"                      \
	"\tadrp x0, :tlsdesc:profbpf_thread_v1\n"           \
	"\tldr x1, [x0, :tlsdesc_lo12:profbpf_thread_v1]\n" \
	"\tadd x0, x0, :tlsdesc_lo12:profbpf_thread_v1\n"   \
	"\t.tlsdesccall profbpf_thread_v1\n"                \
	"\tblr x1\n"                                        \
	"\tmrs x1, tpidr_el0\n"                             \
	"\tadd x0, x0, x1\n"                                \
	"\tldp x29, x30, [sp], 16\n"                        \
	"\tret\n"
#endif

#if defined(PROFBPF_SITE_) && defined(__ELF__) && !defined(PROFBPF_DISABLE)

/* A mark is a USDT: an instruction that does nothing, and a note that tells of it. The kernel
 * counts its listeners here. */
extern volatile unsigned short profbpf_listeners_v1 __attribute__((weak, visibility("hidden")));

#define PROFBPF_IS_HEARD_() __builtin_expect(profbpf_listeners_v1 != 0, 0)

/*
 * The counter starts a page, as the kernel takes the first writable mapping of its place in the
 * file, and lld maps some pages twice. The "?" ties the note to its function, for when the linker
 * drops a copy of that.
 */
#define PROFBPF_PROBE_(name, places, ...)                                                  \
	__asm__ __volatile__(                                                              \
		"1:\t" PROFBPF_SITE_ "\n"                                                  \
		".ifndef _.stapsdt.base\n"                                                 \
		".pushsection .stapsdt.base, \"aG\", @progbits, .stapsdt.base, comdat\n"   \
		".weak _.stapsdt.base\n"                                                   \
		".hidden _.stapsdt.base\n"                                                 \
		"_.stapsdt.base: .byte 0\n"                                                \
		".popsection\n"                                                            \
		".endif\n"                                                                 \
		".ifndef profbpf_listeners_v1\n"                                           \
		".pushsection .probes, \"awG\", @progbits, profbpf_listeners_v1, comdat\n" \
		".weak profbpf_listeners_v1\n"                                             \
		".hidden profbpf_listeners_v1\n"                                           \
		"\t.balign 4096\n"                                                         \
		"profbpf_listeners_v1: .short 0\n"                                         \
		".popsection\n"                                                            \
		".endif\n"                                                                 \
		".pushsection .note.stapsdt, \"?\", @note\n"                               \
		"\t.balign 4\n"                                                            \
		"\t.long 8, 3f - 2f, 3\n"                                                  \
		"\t.asciz \"stapsdt\"\n"                                                   \
		"2:\t.quad 1b, _.stapsdt.base, profbpf_listeners_v1\n"                     \
		"\t.asciz \"profbpf\", \"" name "\", \"" places "\"\n"                     \
		"3:\t.balign 4\n"                                                          \
		".popsection" ::__VA_ARGS__                                                \
		: "memory")

/* A zone is known by the address of a variable of its own. */
#define PROFBPF_ZONE_(variable, name)                                                             \
	char variable __attribute__((cleanup(profbpf_zone_end_), unused)) =                       \
		(PROFBPF_IS_HEARD_() ? profbpf_zone_begin_(&(variable), name, __FILE__, __LINE__) \
				     : (void)0,                                                   \
		 0)

#else

#define PROFBPF_IS_HEARD_() 0
#define PROFBPF_PROBE_(name, places, ...) __asm__("" ::__VA_ARGS__)
#define PROFBPF_ZONE_(variable, name) \
	size_t variable __attribute__((unused)) = sizeof(PROFBPF_AS_(const char *, name))

#endif

#define PROFBPF_MARK_(call) (PROFBPF_IS_HEARD_() ? (call) : (void)0)

// NOLINTBEGIN(readability-non-const-parameter): a const one would be taken to be read
PROFBPF_INLINE_ void profbpf_zone_begin_(char *zone, const char *name, const char *file,
					 int64_t line)
{
	PROFBPF_PROBE_("zone_begin", "8@%0 8@%1 8@%2 8@%3", "r"(zone), "r"(name), "r"(file),
		       "nr"(line));
}

PROFBPF_INLINE_ void profbpf_zone_end_(char *zone)
{
	if (PROFBPF_IS_HEARD_())
		PROFBPF_PROBE_("zone_end", "8@%0", "r"(zone));
}
// NOLINTEND(readability-non-const-parameter)

PROFBPF_INLINE_ void profbpf_zone_value_(int64_t value)
{
	PROFBPF_PROBE_("zone_value", "-8@%0", "r"(value));
}

PROFBPF_INLINE_ void profbpf_plot_(const char *name, const char *file, int64_t line, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	PROFBPF_PROBE_("plot", "8@%0 8@%1 8@%2 8@%3", "r"(name), "r"(file), "nr"(line), "r"(bits));
}

PROFBPF_INLINE_ void profbpf_pool_alloc_(uint64_t block, uint64_t size, const char *pool)
{
	PROFBPF_PROBE_("pool_alloc", "8@%0 8@%1 8@%2", "r"(pool), "r"(block), "r"(size));
}

PROFBPF_INLINE_ void profbpf_pool_free_(uint64_t block, const char *pool)
{
	PROFBPF_PROBE_("pool_free", "8@%0 8@%1", "r"(pool), "r"(block));
}

#define PROFBPF_TEXT_MARK_(mark)                                 \
	PROFBPF_INLINE_ void profbpf_##mark##_(const char *text) \
	{                                                        \
		PROFBPF_PROBE_(#mark, "8@%0", "r"(text));        \
	}
#define PROFBPF_PLACED_MARK_(mark)                                                               \
	PROFBPF_INLINE_ void profbpf_##mark##_(const char *text, const char *file, int64_t line) \
	{                                                                                        \
		PROFBPF_PROBE_(#mark, "8@%0 8@%1 8@%2", "r"(text), "r"(file), "nr"(line));       \
	}

#define PROFBPF_BIRTH_MARK_(mark)                                                               \
	PROFBPF_INLINE_ void profbpf_##mark##_(uint64_t id, const char *name, const char *file, \
					       int64_t line)                                    \
	{                                                                                       \
		PROFBPF_PROBE_(#mark, "8@%0 8@%1 8@%2 8@%3", "r"(id), "r"(name), "r"(file),     \
			       "nr"(line));                                                     \
	}
#define PROFBPF_ID_MARK_(mark)                              \
	PROFBPF_INLINE_ void profbpf_##mark##_(uint64_t id) \
	{                                                   \
		PROFBPF_PROBE_(#mark, "8@%0", "r"(id));     \
	}

PROFBPF_BIRTH_MARK_(coro_created)
PROFBPF_BIRTH_MARK_(coro_stillborn)
PROFBPF_ID_MARK_(coro_woken)
PROFBPF_ID_MARK_(coro_running)
PROFBPF_ID_MARK_(coro_paused)
PROFBPF_ID_MARK_(coro_completed)
PROFBPF_ID_MARK_(coro_failed)
PROFBPF_ID_MARK_(coro_cancelled)
PROFBPF_TEXT_MARK_(pool_discard)
PROFBPF_TEXT_MARK_(zone_text)
PROFBPF_TEXT_MARK_(zone_name)
PROFBPF_TEXT_MARK_(frame_end)
PROFBPF_TEXT_MARK_(thread_name)
PROFBPF_PLACED_MARK_(frame_mark)
PROFBPF_PLACED_MARK_(frame_start)
PROFBPF_PLACED_MARK_(message)

#define PROFBPF_CUT_MARK_ "\xe2\x80\xa6"
/* The profiler reads while the thread is interrupted, so only the compiler can reorder stores. */
#define PROFBPF_FENCE_() __asm__ __volatile__("" ::: "memory")

struct profbpf_texts_ {
	char key[PROFBPF_MAX_KEY + sizeof(PROFBPF_CUT_MARK_)];
	char value[PROFBPF_MAX_VALUE + sizeof(PROFBPF_CUT_MARK_)];
};

struct profbpf_labels {
	size_t count_;
	struct profbpf_texts_ texts_[PROFBPF_MAX_LABELS];
};

#ifdef PROFBPF_DISABLE

#define PROFBPF_TAG_SCOPE_(key, value) \
	bool PROFBPF_UNIQUE_(profbpf_tagged_) __attribute__((unused)) = profbpf_tag(key, value)
#define PROFBPF_APPLY_SCOPE_(labels)                                                             \
	const struct profbpf_labels *PROFBPF_UNIQUE_(profbpf_applied_) __attribute__((unused)) = \
		(labels)

#define PROFBPF_UNUSED_ __attribute__((unused))

PROFBPF_INLINE_ bool profbpf_tag(const char *key PROFBPF_UNUSED_, const char *value PROFBPF_UNUSED_)
{
	return true;
}

PROFBPF_INLINE_ void profbpf_untag(const char *key PROFBPF_UNUSED_)
{
}

PROFBPF_INLINE_ const char *profbpf_lookup(const char *key PROFBPF_UNUSED_)
{
	return NULL;
}

PROFBPF_INLINE_ void profbpf_capture(struct profbpf_labels *labels)
{
	labels->count_ = 0;
}

PROFBPF_INLINE_ void profbpf_apply(const struct profbpf_labels *labels PROFBPF_UNUSED_)
{
}

#else

#define PROFBPF_TAG_SCOPE_(key, value)                                       \
	struct profbpf_outer_tag_ PROFBPF_UNIQUE_(profbpf_outer_)            \
		__attribute__((cleanup(profbpf_restore_tag_), unused)),      \
		*PROFBPF_UNIQUE_(profbpf_entered_) __attribute__((unused)) = \
			profbpf_enter_tag_(&PROFBPF_UNIQUE_(profbpf_outer_), key, value)
#define PROFBPF_APPLY_SCOPE_(labels)                                         \
	struct profbpf_labels PROFBPF_UNIQUE_(profbpf_before_)               \
		__attribute__((cleanup(profbpf_apply), unused)),             \
		*PROFBPF_UNIQUE_(profbpf_applied_) __attribute__((unused)) = \
			profbpf_enter_labels_(&PROFBPF_UNIQUE_(profbpf_before_), labels)

/* A label of the Polar Signals custom-labels ABI, version 1. One whose key is NULL is skipped. */
struct profbpf_slot_ {
	size_t key_size;
	const char *key;
	size_t value_size;
	const char *value;
};

/* A new value is complete in a spare slot before the old one goes. */
#define PROFBPF_SLOTS_ (PROFBPF_MAX_LABELS + 1)

/* It begins as that ABI's set of labels does. */
struct profbpf_thread_ {
	struct profbpf_slot_ *storage; /* NULL until the thread first uses it */
	size_t count;
	size_t capacity;
	size_t has_refused; /* a label, for lack of room */
	struct profbpf_slot_ slots[PROFBPF_SLOTS_];
	struct profbpf_texts_ texts[PROFBPF_SLOTS_];
};

/* Every file that includes this defines them, and the linker or the loader keeps one of each. */
#define PROFBPF_SHARED_ __attribute__((weak, used, visibility("default")))
// NOLINTBEGIN(misc-definitions-in-headers)
extern __thread struct profbpf_thread_ profbpf_thread_v1;
PROFBPF_SHARED_ __thread struct profbpf_thread_ profbpf_thread_v1;
extern __thread struct profbpf_thread_ *profbpf_in_use_v1;
__attribute__((weak, visibility("hidden"))) __thread struct profbpf_thread_ *profbpf_in_use_v1;

/* By these names other profilers find the labels, and the ABI's own library shows itself. */
extern uint32_t profbpf_abi_version_ __asm__("custom_labels_abi_version");
PROFBPF_SHARED_ uint32_t profbpf_abi_version_ = 1;
extern __thread void *profbpf_abi_set_ __asm__("custom_labels_current_set");
PROFBPF_SHARED_ __thread void *profbpf_abi_set_;
// NOLINTEND(misc-definitions-in-headers)
extern void profbpf_abi_library_(void) __asm__("custom_labels_new")
	__attribute__((weak, visibility("default")));

/* An ELF note survives stripping. It points to a function that returns &profbpf_thread_v1. */
struct profbpf_note_ {
	uint32_t name_size, size, type;
	char name[8];
	int32_t distance;
};

static inline void profbpf_leave_note_(void)
{
#ifdef PROFBPF_FINDER_
	__asm__ __volatile__(".pushsection .text.profbpf, \"ax\", @progbits\n"
			     "\t.balign 4\n"
			     "1:\t" PROFBPF_FINDER_ ".popsection\n"
			     ".pushsection .note.profbpf, \"a\", @note\n"
			     "\t.balign 4\n"
			     "\t.long 8, 4, 1\n"
			     "\t.asciz \"profbpf\"\n"
			     "\t.long 1b - .\n"
			     ".popsection" ::);
#endif
}

/* A program exports no symbols to a plug-in that it loads, so the plug-in looks for its note. */
#if defined(PROFBPF_FINDER_) && defined(__PIC__) && !defined(__PIE__)
extern unsigned long profbpf_getauxval_(unsigned long type) __asm__("getauxval")
	__attribute__((visibility("default")));

static inline struct profbpf_thread_ *profbpf_ask_notes_(uintptr_t at, uintptr_t end)
{
	while (at + sizeof(struct profbpf_note_) <= end) {
		const struct profbpf_note_ *note = (const struct profbpf_note_ *)at;

		if (note->name_size == 8 && note->size == 4 && note->type == 1 &&
		    !memcmp(note->name, "profbpf", 8))
			return ((struct profbpf_thread_ * (*)(void))((intptr_t)&note->distance +
								     note->distance))();
		at += 12 + ((note->name_size + 3) & ~3U) + ((note->size + 3) & ~3U);
	}
	return NULL;
}

static inline struct profbpf_thread_ *profbpf_program_s_labels_(void)
{
	enum { PROGRAM_HEADERS = 3, HEADER_COUNT = 5, NOTE_SEGMENT = 4, HEADER_SEGMENT = 6 };
	const struct profbpf_segment_ {
		uint32_t type, flags;
		uint64_t offset, address, physical_address, file_size, size, alignment;
	} *segments = (const struct profbpf_segment_ *)profbpf_getauxval_(PROGRAM_HEADERS);
	struct profbpf_thread_ *found = NULL;

	if (!segments || segments->type != HEADER_SEGMENT)
		return NULL;
	for (size_t i = profbpf_getauxval_(HEADER_COUNT); i-- > 0 && !found;) {
		uintptr_t start = (uintptr_t)segments - segments->address + segments[i].address;

		if (segments[i].type == NOTE_SEGMENT)
			found = profbpf_ask_notes_(start, start + segments[i].size);
	}
	return found;
}
#else
static inline struct profbpf_thread_ *profbpf_program_s_labels_(void)
{
	return NULL;
}
#endif

static __attribute__((noinline, cold, unused)) struct profbpf_thread_ *profbpf_start_thread_(void)
{
	struct profbpf_thread_ *thread = profbpf_program_s_labels_();

	profbpf_leave_note_();
	if (!thread)
		thread = &profbpf_thread_v1;
	thread->storage = thread->slots;
	thread->capacity = PROFBPF_SLOTS_;
	PROFBPF_FENCE_();
	/* That library would take the set for one of its own, and free parts of it. */
	if (!profbpf_abi_library_ && !profbpf_abi_set_)
		profbpf_abi_set_ = thread;
	profbpf_in_use_v1 = thread;
	return thread;
}

/*
 * A coroutine can resume on another thread, while a compiler takes the address of a thread's
 * variable to be the same throughout a function. So this is neither inlined nor pure.
 */
static __attribute__((noinline, unused)) struct profbpf_thread_ *profbpf_this_thread_(void)
{
	PROFBPF_FENCE_();
	return profbpf_in_use_v1 ? profbpf_in_use_v1 : profbpf_start_thread_();
}

/* For short text, a few moves of fixed size that overlap are far faster than memcpy(). */
static inline void profbpf_move_(char *to, const char *from, size_t size)
{
	if (size >= 8) {
		for (size_t at = 0; at < size - 8; at += 8) {
			memcpy(to + at, from + at, 8);
			PROFBPF_FENCE_(); /* or the compiler makes it a memcpy() again */
		}
		memcpy(to + size - 8, from + size - 8, 8);
	} else if (size >= 4) {
		memcpy(to, from, 4);
		memcpy(to + size - 4, from + size - 4, 4);
	} else {
		to[0] = from[0];
		to[size / 2] = from[size / 2];
		to[size - 1] = from[size - 1];
	}
}

static inline bool profbpf_are_equal_(const char *a, const char *b, size_t size)
{
	if (size < 4 || size > 16)
		return !memcmp(a, b, size);
	if (size < 8)
		return !memcmp(a, b, 4) && !memcmp(a + size - 4, b + size - 4, 4);
	return !memcmp(a, b, 8) && !memcmp(a + size - 8, b + size - 8, 8);
}

static __attribute__((noinline, cold, unused)) size_t profbpf_cut_(char *to, const char *text,
								   size_t limit)
{
	size_t size = limit;

	while (size > limit - 3 && (text[size] & 0xc0) == 0x80)
		size--;
	memcpy(to, text, size);
	memcpy(to + size, PROFBPF_CUT_MARK_, sizeof(PROFBPF_CUT_MARK_));
	return size + strlen(PROFBPF_CUT_MARK_);
}

/* Returns the size of the copy. */
static inline size_t profbpf_copy_(char *to, const char *text, size_t size, size_t limit)
{
	if (size > limit)
		return profbpf_cut_(to, text, limit);
	profbpf_move_(to, text, size + 1);
	return size;
}

static inline struct profbpf_slot_ *profbpf_find_(struct profbpf_thread_ *thread, const char *key,
						  size_t size)
{
	char cut[PROFBPF_MAX_KEY + sizeof(PROFBPF_CUT_MARK_)];

	if (size > PROFBPF_MAX_KEY) {
		size = profbpf_cut_(cut, key, PROFBPF_MAX_KEY);
		key = cut;
	}
	for (size_t i = thread->count; i-- > 0;) {
		struct profbpf_slot_ *slot = &thread->slots[i];

		if (slot->key_size == size && slot->key &&
		    profbpf_are_equal_(slot->key, key, size + 1))
			return slot;
	}
	return NULL;
}

static inline void profbpf_remove_(struct profbpf_thread_ *thread, struct profbpf_slot_ *slot)
{
	PROFBPF_FENCE_();
	slot->key = NULL;
	PROFBPF_FENCE_();
	while (thread->count && !thread->slots[thread->count - 1].key)
		thread->count--;
}

/* Fills in a slot that is free, so that it counts only once it is whole. */
static inline void profbpf_fill_(struct profbpf_thread_ *thread, size_t at, const char *key,
				 size_t key_size, const char *value)
{
	struct profbpf_slot_ *slot = &thread->slots[at];
	size_t value_size = strlen(value);

	slot->key_size = profbpf_copy_(thread->texts[at].key, key, key_size, PROFBPF_MAX_KEY);
	slot->value = thread->texts[at].value;
	slot->value_size =
		profbpf_copy_(thread->texts[at].value, value, value_size, PROFBPF_MAX_VALUE);
	PROFBPF_FENCE_();
	slot->key = thread->texts[at].key;
	PROFBPF_FENCE_();
}

static inline void profbpf_untag(const char *key)
{
	struct profbpf_thread_ *thread = profbpf_this_thread_();
	struct profbpf_slot_ *slot = profbpf_find_(thread, key, strlen(key));

	if (slot)
		profbpf_remove_(thread, slot);
}

static inline bool profbpf_tag(const char *key, const char *value)
{
	if (!value) {
		profbpf_untag(key);
		return true;
	}

	struct profbpf_thread_ *thread = profbpf_this_thread_();
	size_t key_size = strlen(key), spare = thread->count, taken = 0;
	struct profbpf_slot_ *old = profbpf_find_(thread, key, key_size);

	for (size_t i = thread->count; i-- > 0;) {
		if (thread->slots[i].key)
			taken++;
		else
			spare = i;
	}
	if (!old && taken == PROFBPF_MAX_LABELS) {
		thread->has_refused = 1;
		return false;
	}
	profbpf_fill_(thread, spare, key, key_size, value);
	if (spare == thread->count)
		thread->count = spare + 1;
	if (old)
		profbpf_remove_(thread, old);
	PROFBPF_FENCE_();
	return true;
}

static inline const char *profbpf_lookup(const char *key)
{
	const struct profbpf_slot_ *slot = profbpf_find_(profbpf_this_thread_(), key, strlen(key));

	return slot ? slot->value : NULL;
}

struct profbpf_outer_tag_ {
	bool was_set;
	struct profbpf_texts_ texts;
};

static inline struct profbpf_outer_tag_ *profbpf_enter_tag_(struct profbpf_outer_tag_ *outer,
							    const char *key, const char *value)
{
	const char *before = profbpf_lookup(key);

	outer->was_set = before != NULL;
	profbpf_copy_(outer->texts.key, key, strlen(key), PROFBPF_MAX_KEY);
	if (before)
		profbpf_move_(outer->texts.value, before, strlen(before) + 1);
	profbpf_tag(key, value);
	return outer;
}

static inline void profbpf_restore_tag_(const struct profbpf_outer_tag_ *outer)
{
	profbpf_tag(outer->texts.key, outer->was_set ? outer->texts.value : NULL);
}

static inline void profbpf_capture(struct profbpf_labels *labels)
{
	const struct profbpf_thread_ *thread = profbpf_this_thread_();

	labels->count_ = 0;
	for (const struct profbpf_slot_ *slot = thread->slots; slot < thread->slots + thread->count;
	     slot++) {
		if (!slot->key)
			continue;
		profbpf_move_(labels->texts_[labels->count_].key, slot->key, slot->key_size + 1);
		profbpf_move_(labels->texts_[labels->count_++].value, slot->value,
			      slot->value_size + 1);
	}
}

/* For a moment the thread has no labels. It never has some of each set. */
static inline void profbpf_apply(const struct profbpf_labels *labels)
{
	struct profbpf_thread_ *thread = profbpf_this_thread_();
	size_t count = labels ? labels->count_ : 0, before = thread->count;

	thread->count = 0;
	PROFBPF_FENCE_();
	for (size_t i = count; i < before; i++)
		thread->slots[i].key = NULL;
	for (size_t i = 0; i < count; i++)
		profbpf_fill_(thread, i, labels->texts_[i].key, strlen(labels->texts_[i].key),
			      labels->texts_[i].value);
	thread->count = count;
	PROFBPF_FENCE_();
}

static inline struct profbpf_labels *profbpf_enter_labels_(struct profbpf_labels *before,
							   const struct profbpf_labels *labels)
{
	profbpf_capture(before);
	profbpf_apply(labels);
	return before;
}

#endif

#ifdef __cplusplus
}
#endif

#endif
