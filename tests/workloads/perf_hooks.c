/*
 * Holds a perf event for as long as a guest runs. Linux patches perf's hooks into its scheduler
 * for the first such event, and out after the last. QEMU can go on running the code as it was
 * before a patch, and with one hook in and the other out the kernel oopses.
 */
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = PERF_COUNT_SW_DUMMY};

	if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0) {
		perror("perf_event_open");
		return 1;
	}
	if (!fork())
		pause();
	return 0;
}
