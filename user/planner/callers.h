/* Who calls some functions from within their own file. */
#pragma once

#include "planner/function_body.h"

/* Each of these may be part of some other instruction than it looks like. */
struct callers {
	address_list return_addresses;
	address_list references; /* the ends of other instructions that end in its address */
	bool has_others;	 /* it is exported or jumped to, or its address is taken */
};

void callers_deinit(struct callers *callers);

/* `by_entry` maps the address of each function, or of some data, to a struct callers to fill. */
void find_callers(const struct binary *binary, const struct map *by_entry);
