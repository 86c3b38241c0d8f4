/* Taking over the terminal, reading its keys, and putting untrusted text on it. */
#pragma once

#include "base/error.h"

enum style { STYLE_PLAIN, STYLE_STRONG, STYLE_FAINT, STYLE_HEADING, STYLE_SELECTED, STYLE_WARNING };

/* Lower values are the bytes that were typed. */
enum key {
	PRESSED_NOTHING = -1,
	PRESSED_ESCAPE = 0x1b,
	PRESSED_ENTER = 0x100,
	PRESSED_BACKSPACE,
	PRESSED_UP,
	PRESSED_DOWN,
	PRESSED_LEFT,
	PRESSED_RIGHT,
	PRESSED_PAGE_UP,
	PRESSED_PAGE_DOWN,
	PRESSED_HOME,
	PRESSED_END,
	PRESSED_OTHER, /* also when the screen has to be drawn again */
};

/*
 * Checks that standard input and output are a terminal that can be drawn on. Call it before any
 * thread starts, as it holds back the signals that ncurses must handle on this one.
 */
bool terminal_prepare(struct error *error);
void terminal_open(void);
/* Leaves the terminal as it was found. */
void terminal_close(void);

/* Never waits. */
int terminal_read_key(void);

struct terminal_size {
	int rows, width;
};

/* Starts an empty picture, which terminal_show() then puts on the screen. */
struct terminal_size terminal_begin(void);
void terminal_show(void);

/* Without escapes, in this locale. */
bool terminal_can_show(const char *text);
/* The columns that the text would take. */
int terminal_measure(const char *text);
/*
 * Fills `width` columns, or as many as the screen has, with the text and then with spaces. Longer
 * text is cut and marked, and what the terminal cannot show is escaped.
 */
void terminal_put(int row, int column, int width, enum style style, const char *text);
