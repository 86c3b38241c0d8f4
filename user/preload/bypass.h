/* Code in the target that reaches the allocator without passing through this library. */
#pragma once

#define EXPORTED __attribute__((visibility("default")))
#define RARE __attribute__((noinline, cold))

/* Fires a USDT if there is such code, and no probes to see what it allocates. */
void report_unprobed_bypass(void);
