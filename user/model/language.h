/*
 * What people and outputs need to know of a runtime's language. A replay has only the recording, so
 * all that concerns frames goes by a frame's kind and by the paths of its files.
 *
 * To add one, set the runtime's `language`. Any member but the name may be left out.
 */
#pragma once

#include "model/catalog.h"
#include "model/event.h"

struct language_facts {
	const char *name;
	/* A function of its engine, if the program's own have no machine code in any file. */
	const char *engine_function;
	const char *instead_of_probes; /* advice for whoever tries to probe those */
	/* Parts of the paths under which its libraries are installed. Ended by NULL. */
	const char *const *library_directories;
	/* How the names of its runtime's functions begin, sleeping included. Ended by NULL. */
	const char *const *runtime_functions;
	/* For one whose standard library has no fixed place: whether a function is in that. */
	bool (*is_in_library)(const char *function, const char *file);
	/* A regular expression for its own memory profiles as text, which we do not import. */
	const char *memory_profile_pattern;

	/* The rest is for one whose unwinder gives frames. Recordings store the two numbers. */
	u32 frame_kind;		   /* the unwinder's kind */
	enum stack_end unread_end; /* of a stack whose frames could not be read */
	struct code_name unread_name;
	const char *otlp_frame_type; /* as in the attribute profile.frame.type */
	/* How the names of its engine's files begin. Ended by NULL. */
	const char *const *engine_files;
	const char *engine_directory; /* a part of the paths of its standard native modules */
};

/* NULL for a frame of machine code. */
const struct language_facts *frame_language(const struct frame *frame);

/* The stack of the interpreted function for which its engine does this, or else `stack` itself. */
u32 interpreted_caller(const struct catalog *catalog, u32 stack);
/* Whether it is in some language's engine, or in a library that is installed for that. */
bool is_in_language_library(const struct catalog *catalog, const struct frame *frame);
bool is_in_c_library(const struct catalog *catalog, const struct frame *frame);
