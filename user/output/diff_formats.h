/* The ways to show a comparison. Write errors stay in the stream. */
#pragma once

#include "analysis/diff.h"
#include "base/units.h"

struct diff_layout {
	size_t top;   /* rows; 0 for the format's default */
	size_t width; /* of the terminal; 0 if the output is no terminal */
};

void print_diff_table(FILE *out, const struct diff *diff, struct diff_layout layout);
void print_diff_json(FILE *out, const struct diff *diff, struct diff_layout layout);
void print_diff_svg(FILE *out, const struct diff *diff, struct diff_layout layout);

/* The wording that they share. */
struct caption format_figure(const struct diff *diff, double figure); /* "340 ms" or "1,200" */
struct caption format_growth(const struct diff *diff, const struct change *change); /* "+340 ms" */
/* The growth as a part of `whole`: "+12.5%", or "new" if that is 0. */
struct caption format_growth_share(const struct change *change, double whole);
/* Both are a line without its end, which the caller frees. */
char *describe_total_change(const struct diff *diff);
char *describe_normalization(const struct diff *diff);

/* Whether figures have fractions, as allocations per call do. Times are whole ns. */
static inline bool has_fractions(const struct diff *diff)
{
	return diff->options.per && strcmp(diff_unit(diff), "ns") != 0;
}

/* Sums can pass what an integer holds only in a file that was made to. */
static inline u64 round_figure(double figure)
{
	return figure < 0x1p64 ? (u64)(figure + 0.5) : UINT64_MAX;
}
