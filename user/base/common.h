/* Integer names and small helpers that every layer uses. */
#pragma once

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;

#define PROFBPF_VERSION "0.1.0"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* In a PRINTF_LIKE function: prints its format and arguments into an array, cut to fit. */
#define FORMAT_INTO(array, format)                              \
	do {                                                    \
		va_list args_;                                  \
		va_start(args_, format);                        \
		vsnprintf(array, sizeof(array), format, args_); \
		va_end(args_);                                  \
	} while (0)

/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

static inline u64 min_u64(u64 a, u64 b)
{
	return a < b ? a : b;
}

static inline u64 max_u64(u64 a, u64 b)
{
	return a > b ? a : b;
}

/* Sums of figures from a file must not wrap around into small, plausible ones. */
static inline u64 add_saturating(u64 a, u64 b)
{
	u64 sum;

	return __builtin_add_overflow(a, b, &sum) ? UINT64_MAX : sum;
}

static inline void add_to(u64 *sum, u64 more)
{
	*sum = add_saturating(*sum, more);
}

static inline u64 align_up(u64 value, u64 power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline u64 timespec_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* Two IDs as one map key. */
static inline u64 pair_key(u32 high, u32 low)
{
	return (u64)high << 32 | low;
}
