/*
 * Attaches plans to processes. Each probe is scoped to one process, and lives in a descriptor of
 * ours. Closing one takes a tenth of a second, so other threads do that.
 */
#pragma once

#include "collect/probes/site_store.h"

/* Without multi-uprobe links each probe is a perf event, and they close one after the other. */
#define MAX_SINGLE_PROBES 500

struct link {
	int fd;
	u32 group; /* see struct stored_plan */
};

typedef VEC(struct link) link_list;

struct uprobes;

struct uprobes *uprobes_create(const struct programs *programs, const struct site_store *store);
/* Waits until all that was released is closed. */
void uprobes_destroy(struct uprobes *uprobes);

/* Whether the kernel can take so many more. */
bool uprobes_have_room(const struct uprobes *uprobes, const struct stored_plan *stored,
		       struct error *error);
/* `file` is any descriptor of it. errno is ESRCH if the process has gone. */
bool uprobes_attach_group(struct uprobes *uprobes, u32 group, u32 pid, int file, link_list *links,
			  struct error *error);
/* Empties the list. */
void uprobes_release(struct uprobes *uprobes, link_list *links);
/* The same site must not be attached twice, or each hit would count twice. */
bool uprobes_are_closed(struct uprobes *uprobes);
void uprobes_await_closing(struct uprobes *uprobes);
