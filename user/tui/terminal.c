#include "tui/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <locale.h>
#include <signal.h>
#include <term.h>
#include <wchar.h>

#include "base/text.h"

#define ESCAPE_DELAY_MS 25
#define REDRAW_KEY ('L' & 0x1f)
#define CUT_MARK ".."

enum { PAIR_HEADING = 1, PAIR_WARNING };

typedef VEC(wchar_t) wide_text;

static SCREEN *screen;

static void mask_screen_signals(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGWINCH);
	pthread_sigmask(how, &signals, NULL);
}

bool terminal_prepare(struct error *error)
{
	bool is_capable = false;
	int status;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_set(error,
				 "top needs a terminal, and standard %s is not one; for a summary "
				 "as text, use 'profbpf record -d 5'",
				 isatty(STDOUT_FILENO) ? "input" : "output");
	if (setupterm(NULL, STDOUT_FILENO, &status) == OK) {
		is_capable = cursor_address;
		del_curterm(cur_term);
	}
	if (!is_capable)
		return error_set(error,
				 "top cannot draw on a terminal of type '%s'; try TERM=xterm",
				 getenv("TERM") ?: "");
	mask_screen_signals(SIG_BLOCK);
	return true;
}

static void suspend(int number)
{
	struct sigaction ours;

	endwin();
	sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
	raise(number);
	sigaction(number, &ours, NULL);
	def_shell_mode();
	doupdate();
}

void terminal_open(void)
{
	struct sigaction action = {.sa_handler = suspend, .sa_flags = SA_NODEFER | SA_RESTART}, old;

	/*
	 * Left to ncurses, Ctrl-Z would be ignored during each redraw. That discards one which is
	 * pending until the probes are detached.
	 */
	if (!sigaction(SIGTSTP, NULL, &old) && old.sa_handler == SIG_DFL)
		sigaction(SIGTSTP, &action, NULL);
	setlocale(LC_CTYPE, "");
	screen = must_exist(newterm(NULL, stdout, stdin));
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	if (has_colors() && !*(getenv("NO_COLOR") ?: "") && start_color() == OK &&
	    use_default_colors() == OK) {
		init_pair(PAIR_HEADING, COLOR_CYAN, -1);
		init_pair(PAIR_WARNING, COLOR_RED, -1);
	}
	mask_screen_signals(SIG_UNBLOCK);
}

void terminal_close(void)
{
	endwin();
	/* Or we would take the screen back after a Ctrl-Z. */
	signal(SIGTSTP, SIG_DFL);
	signal(SIGWINCH, SIG_DFL);
	delscreen(screen);
	setlocale(LC_CTYPE, "C");
}

int terminal_read_key(void)
{
	static const int meanings[][2] = {
		{ERR, PRESSED_NOTHING},	      {'\n', PRESSED_ENTER},
		{KEY_ENTER, PRESSED_ENTER},   {KEY_BACKSPACE, PRESSED_BACKSPACE},
		{'\b', PRESSED_BACKSPACE},    {0x7f, PRESSED_BACKSPACE},
		{KEY_UP, PRESSED_UP},	      {KEY_DOWN, PRESSED_DOWN},
		{KEY_LEFT, PRESSED_LEFT},     {KEY_BTAB, PRESSED_LEFT},
		{KEY_RIGHT, PRESSED_RIGHT},   {'\t', PRESSED_RIGHT},
		{KEY_PPAGE, PRESSED_PAGE_UP}, {KEY_NPAGE, PRESSED_PAGE_DOWN},
		{KEY_HOME, PRESSED_HOME},     {KEY_END, PRESSED_END},
		{REDRAW_KEY, PRESSED_OTHER},
	};
	int key = getch();

	if (key == REDRAW_KEY)
		clearok(curscr, true);
	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (key == meanings[i][0])
			return meanings[i][1];
	return key > UINT8_MAX ? PRESSED_OTHER : key;
}

struct terminal_size terminal_begin(void)
{
	erase();
	return (struct terminal_size){LINES, COLS};
}

void terminal_show(void)
{
	refresh();
}

/* Returns the columns that the result takes. */
static int widen(wide_text *wide, const char *text)
{
	auto_buffer struct buffer printable = {0};
	int used = 0;

	text_append_printable(&printable, text);
	for (const char *at = buffer_string(&printable); *at;) {
		wchar_t character;
		size_t size = mbrtowc(&character, at, MB_CUR_MAX, &(mbstate_t){0});
		char escape[8];

		if (size <= MB_CUR_MAX && wcwidth(character) >= 0) {
			/* A mark with nothing to sit on would join the cell before. */
			if (used || wcwidth(character))
				vec_push(wide, character);
			used += wcwidth(character);
			at += size;
			continue;
		}
		used += sprintf(escape, "\\x%02x", (u8)*at++);
		for (const char *digit = escape; *digit; digit++)
			vec_push(wide, (u8)*digit);
	}
	return used;
}

bool terminal_can_show(const char *text)
{
	return mbstowcs(NULL, text, 0) == text_length(text);
}

int terminal_measure(const char *text)
{
	auto_vec wide_text wide = {0};

	return widen(&wide, text);
}

void terminal_put(int row, int column, int width, enum style style, const char *text)
{
	static const attr_t attributes[] = {
		[STYLE_PLAIN] = A_NORMAL,     [STYLE_STRONG] = A_BOLD,
		[STYLE_FAINT] = A_DIM,	      [STYLE_HEADING] = A_BOLD | COLOR_PAIR(PAIR_HEADING),
		[STYLE_SELECTED] = A_REVERSE, [STYLE_WARNING] = A_BOLD | COLOR_PAIR(PAIR_WARNING),
	};
	auto_vec wide_text wide = {0};

	if (width > COLS - column)
		width = COLS - column;
	if (width <= 0 || move(row, column) == ERR)
		return;

	int used = widen(&wide, text);
	const char *mark = used > width && width > (int)strlen(CUT_MARK) ? CUT_MARK : "";

	while (wide.count && used + (int)strlen(mark) > width)
		used -= wcwidth(wide.items[--wide.count]);
	attrset(attributes[style]);
	if (wide.count)
		addnwstr(wide.items, (int)wide.count);
	printw("%-*s", width - used, mark);
}
