/* The three forms in which CPython's code objects say which line an instruction is of. */
#include "runtimes/python/objects.h"

#define NO_LINE_IN_PAIR (-128)

/* The two after FORM_SAME_LINE are one and two lines on. */
enum location_form { FORM_SAME_LINE = 10, FORM_NO_COLUMNS = 13, FORM_LONG, FORM_NO_LINE };

/* Pairs: so many bytes on, the line changes by so much. */
static i64 line_in_3_9(struct bytes table, i64 line, u64 unit)
{
	for (u64 start = 0; table.size >= 2 && (start += bytes_u8(&table)) <= unit * 2;)
		line += bytes_int(&table, 1);
	return line;
}

/* Pairs: the next so many bytes are of a line that is so much further. */
static i64 line_in_3_10(struct bytes table, i64 line, u64 unit)
{
	for (u64 end = 0; table.size >= 2;) {
		end += bytes_u8(&table);

		i64 change = bytes_int(&table, 1);

		line += change == NO_LINE_IN_PAIR ? 0 : change;
		if (end > unit * 2)
			return change == NO_LINE_IN_PAIR ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, and the lowest of all is the sign. */
static i64 read_change(struct bytes *table)
{
	u64 value = 0;

	for (unsigned shift = 0, byte = 0x40; byte & 0x40 && shift < 36; shift += 6) {
		byte = bytes_u8(table);
		value |= (u64)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(i64)(value >> 1) : (i64)(value >> 1);
}

/* Only an entry's first byte has its top bit set. It holds the form, and the number of units. */
static i64 line_from_3_11(struct bytes table, i64 line, u64 unit)
{
	for (u64 end = 0; table.size;) {
		u8 first = bytes_u8(&table), form = first >> 3 & 15;

		if (!(first & 0x80))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += read_change(&table);
		else if (form >= FORM_SAME_LINE && form < FORM_NO_COLUMNS)
			line += form - FORM_SAME_LINE;
		end += (first & 7) + 1;
		if (end > unit)
			return form == FORM_NO_LINE ? 0 : line;
	}
	return 0;
}

u32 python_line_at(struct bytes table, u32 minor, i32 first_line, u32 position)
{
	i64 line = first_line;

	if (position == PYTHON_UNKNOWN_POSITION ||
	    (minor == 9 && table.size >= MAX_PYTHON_LINE_TABLE))
		return 0;
	if (position)
		line = (minor == 9    ? line_in_3_9
			: minor == 10 ? line_in_3_10
				      : line_from_3_11)(table, line, position - 1);
	return line > 0 && line <= INT32_MAX ? line : 0;
}
