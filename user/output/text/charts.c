/* Histograms and curves for a terminal, as bars. */
#include "base/text.h"
#include "base/units.h"
#include "output/text/styles.h"

#define BAR_WIDTH 40
#define CURVE_ROWS 8

static void print_bar(FILE *out, size_t length)
{
	while (length--)
		fputc('#', out);
	fputc('\n', out);
}

static void print_histogram(FILE *out, const char *name, const struct histogram *histogram)
{
	struct octave octaves[MAX_OCTAVES];
	size_t count = histogram_octaves(histogram, octaves);
	u64 most = 1;

	fputs("\nDurations of ", out);
	text_print(out, name);
	fputc('\n', out);
	for (size_t i = 0; i < count; i++)
		most = max_u64(most, octaves[i].count);
	for (const struct octave *octave = octaves; octave < octaves + count; octave++) {
		size_t bar = (size_t)((double)octave->count / (double)most * BAR_WIDTH + 0.999);

		/* One line stands for a run of empty ones. */
		if (!octave->count) {
			fputs(octave[-1].count ? "          ...\n" : "", out);
			continue;
		}
		fprintf(out, "  %7s to %7s  %*s  ",
			octave->least ? format_duration(octave->least).text : "0",
			format_duration(octave->limit).text, (int)strlen(format_count(most).text),
			format_count(octave->count).text);
		print_bar(out, bar);
	}
}

void print_histograms(FILE *out, const struct table *table, size_t most)
{
	size_t column = 0;

	while (column < table->width && table->columns[column].type != COLUMN_HISTOGRAM)
		column++;
	for (size_t row = 0; column < table->width && most && row < table_rows(table); row++) {
		union cell cell = table_row(table, row)[column];

		if (cell.number != UNKNOWN_NUMBER && cell.histogram->count > 1) {
			print_histogram(out, table_cell(table, row, "name").text, cell.histogram);
			most--;
		}
	}
}

void print_curve(FILE *out, const struct table *table, u64 start_time)
{
	size_t rows = table_rows(table), step = (rows + CURVE_ROWS - 1) / CURVE_ROWS;

	for (size_t first = 0; first < rows; first += step) {
		u64 time = table_row(table, first)[0].number, most = 0;

		for (size_t row = first; row < min_u64(first + step, rows); row++)
			most = max_u64(most, table_row(table, row)[1].number);
		fprintf(out, "  %9.3f s %9s  ", (double)(time - min_u64(time, start_time)) / 1e9,
			format_size(most).text);
		print_bar(out,
			  scaled_amount(BAR_WIDTH, (double)most / (double)(table->whole ?: 1)));
	}
}
