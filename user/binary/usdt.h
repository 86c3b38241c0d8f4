/* The probes that a program was built with (USDTs), from its SystemTap notes. */
#pragma once

#include "abi/probes.h"
#include "binary/elf_file.h"

#define MAX_USDT_ARGUMENTS 12

/* The strings last as long as the file. */
struct usdt {
	const char *provider, *name;
	u64 address;
	u64 semaphore; /* its address, or 0 */
	size_t argument_count;
	struct operand arguments[MAX_USDT_ARGUMENTS]; /* OPERAND_NONE if a probe cannot read it */

	/* The state of the loop. */
	struct bytes rest;
	const struct elf_section *base;
};

struct usdt usdts_of(const struct elf_file *file);
bool usdt_next(struct usdt *usdt, const char *provider);

#define for_each_usdt(each, file, provider) \
	for (struct usdt each = usdts_of(file); usdt_next(&(each), provider);)
