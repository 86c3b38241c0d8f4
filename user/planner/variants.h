/*
 * An indirect function (an ifunc, or what target_clones makes) is a resolver that the loader runs,
 * and the variants of which that picks one for the CPU.
 */
#pragma once

#include "planner/function_body.h"

/* Appends all that it may pick. False if it may pick something that the file does not show. */
bool find_variants(const struct binary *binary, u64 resolver, address_list *variants);
