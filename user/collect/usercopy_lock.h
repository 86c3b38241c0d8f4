/*
 * From Linux 5.19 on, hardened usercopy takes the lock of vmalloc's areas to check a copy into one,
 * as a BPF map, a ring and an interrupt's stack all are. A sample that interrupts the lock's
 * holder, or a switch that it waits for, then locks the machine up. The fix, in 6.1.36, 6.3.10
 * and 6.4, skips the check while page faults are disabled. Distributions backport both.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* What the kernel's symbols and code show. */
enum usercopy_code {
	USERCOPY_HIDDEN,
	USERCOPY_NOT_HARDENED,
	USERCOPY_TAKES_NO_LOCK,
	USERCOPY_FIXED,
	USERCOPY_UNFIXED,
};

struct kernel_version {
	u32 major, minor, patch;
};

/* Fails if it is not safe to read a target's memory from an interrupt or the scheduler. */
bool check_usercopy_lock(struct error *error);
/* It takes some tens of milliseconds. */
enum usercopy_code read_usercopy_code(void);

/* The parts of those. */

/* From uname's -r and -v, and Ubuntu's /proc/version_signature or NULL. */
struct kernel_version upstream_version(const char *release, const char *version,
				       const char *signature);
bool usercopy_can_lock_up(struct kernel_version version, const char *command_line,
			  enum usercopy_code code);

struct kernel_code {
	u64 address;
	struct bytes bytes;
};

struct usercopy_signs {
	u64 find_vmap_area;	       /* its address; it takes the lock */
	u32 pagefault_disabled_offset; /* in task_struct */
	bool takes_lock, tests_page_faults;
};

/* These add what they find in one function. */
void find_x86_64_usercopy_signs(struct kernel_code code, struct usercopy_signs *signs);
void find_arm64_usercopy_signs(struct kernel_code code, struct usercopy_signs *signs);
