/*
 * An option is described once, and that serves the command line, the file of settings, `ctl`, HTTP
 * parameters, help and completion. Each of those makes a list of settings, which options/options.h
 * parses. The core's options are in options/table.c, and a feature's in its feature.c.
 *
 * To add one: give its struct a field, and its table a row. Check it against others in `finalize`.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "model/feature.h"

/* Where an option may be given. */
enum option_place {
	IN_RECORD = 1 << 0,
	IN_TOP = 1 << 1,
	IN_DAEMON = 1 << 2, /* on its command line, or in its file of settings */
	IN_CTL = 1 << 3,
	IN_REPORT = 1 << 4,
	IN_DIFF = 1 << 5,
	IN_DOCTOR = 1 << 6,
	IN_HTTP_REPORT = 1 << 7,
	IN_HTTP_DIFF = 1 << 8,
	IN_DUMP = 1 << 9,
	IN_RUNS = IN_RECORD | IN_TOP | IN_DAEMON,
	IN_LIVE = IN_RUNS | IN_DUMP, /* all that take a target */
	IN_READERS = IN_REPORT | IN_DIFF,
	IN_HTTP = IN_HTTP_REPORT | IN_HTTP_DIFF,
};

/* The headings of --help, in order. */
enum option_heading {
	UNDER_NONE,
	UNDER_COMPARISON,
	UNDER_TARGET,
	UNDER_SAMPLING,
	UNDER_PROBES,
	UNDER_NAMES,
	UNDER_SELECTION,
	UNDER_OUTPUT,
	UNDER_STREAMING,
	UNDER_INSPECTING,
	UNDER_WINDOWS,
	UNDER_SERVING,
	UNDER_PUSHING,
	UNDER_CHANGES,
	HEADING_LIMIT,
};

enum option_flag {
	OPTION_REPEATS = 1 << 0,    /* giving it again adds to it, and does not replace it */
	OPTION_CHANGEABLE = 1 << 1, /* by `ctl add` and `ctl remove` */
	OPTION_IS_PATH = 1 << 2,    /* in a file of settings, it counts from that file */
	OPTION_IS_SHELL = 1 << 3,   /* there, # and ; begin no comment in it */
	OPTION_IS_SET = 1 << 4,	    /* of words, each of which is a setting by itself */
	OPTION_IS_TARGET = 1 << 5,  /* on the command line, it replaces the file's targets */
	OPTION_RECORDS = 1 << 6,    /* it switches its feature on */
	OPTION_PROBES = 1 << 7,	    /* which uses probes */
	OPTION_TRACES = 1 << 8,	    /* whose events are spans */
	OPTION_IMPLIED = 1 << 9,    /* asking for its feature's section or weight gives it too */
};

struct option_spec;

/* One value, as a user gave it. */
struct option_value {
	const struct option_spec *spec;
	const char *label; /* the option's name in errors */
	char *text;	   /* may be changed, and lasts as long as the options. NULL for a switch */
	struct error *error;
};

/* An option's type. If it fails and sets no error, the user is told what the option takes. */
typedef bool option_type(const struct option_value *value, void *field);

// clang-format off
#define FIELD_OF(type, member) {offsetof(type, member), sizeof(((type *)0)->member)}
// clang-format on

/* getopt.h has taken the name `struct option`. */
struct option_spec {
	const char *name;
	const char *argument; /* as --help shows it; NULL for a switch */
	/* NULL hides it. {choices}, {spans} and {endings} stand for lists that come from tables. */
	const char *help;
	u32 places;
	enum option_heading heading;
	option_type *type;
	struct {
		size_t offset, size;
	} field;
	u32 flags;
	char letter;
	const char *preset; /* its default, as a user would type it */
	const char *bare;   /* its value if it comes without one; NULL if it needs one */
	const char *takes;  /* for errors: "a number of rows, 1 or more" */
	u64 least, most;
	const char *const *choices;	     /* ended by NULL */
	const char *(*choice)(size_t index); /* the same, if they are in a table */
	/* It requires that "NAME" or "NAME=VALUE", or an option with one of the flags. */
	const char *needs;
	u32 needs_flags;
};

/* What a feature's defaults and checks can depend on. */
struct option_context {
	enum option_place place;
	bool is_whole_host;
	u32 given_flags;    /* of all options that were given */
	const char *weight; /* the choice of --type if that needs this feature, or NULL */
};

struct option_group {
	const struct option_spec *specs; /* ended by one without a name */
	size_t size;			 /* of the struct that their fields are in */
	int rank; /* where messages list features as alternatives, the lowest comes first */
	const char *spans; /* what its spans are called, in the plural; or NULL */
	bool (*finalize)(void *options, const struct option_context *context, struct error *error);
};

/* Each feature's own struct, by feature_index(). */
struct feature_options {
	void *of[MAX_FEATURES];
};

static inline void *options_of(const struct feature_options *all, const struct feature *feature)
{
	return all->of[feature_index(feature)];
}

/* Of a feature whose only option is a switch, and whose struct is therefore a bool. */
static inline bool is_switched_on(const struct feature_options *all, const struct feature *feature)
{
	return *(const bool *)options_of(all, feature);
}

/* The usual types. Each names the field that it fills. */
option_type option_switch;   /* bool */
option_type option_text;     /* const char * */
option_type option_texts;    /* VEC(const char *) */
option_type option_patterns; /* the same, of [MODULE:]FUNCTION */
option_type option_number;   /* any integer, from `least` to `most` */
option_type option_size;     /* the same, in bytes */
option_type option_duration; /* u64, in ns. 0 is refused unless it is the preset */
option_type option_choice;   /* any integer: the choice's index */
option_type option_bit;	     /* u32, in which that bit is set */
option_type option_name;     /* const char *: the choice itself */

/* NULL past the last. */
const char *option_choice_at(const struct option_spec *spec, size_t index);

/* These three return a list in words, which the caller frees. */
char *list_choices(const struct option_spec *spec, const char *last_joint);
/* "--a PATTERN, --b or --c": the features' options that have one of the flags. */
char *list_options(u32 flags, bool with_arguments);
char *list_spans(void);
