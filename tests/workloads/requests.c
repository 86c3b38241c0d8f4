/*
 * requests COUNT MICROSECONDS [PAUSE [STATUS]]: serves so many requests, or for ever with 0, each
 * for that much CPU time and then PAUSE microseconds of sleep. Then it exits with STATUS, or is
 * killed by the signal -STATUS.
 */
#include <signal.h>
#include <sys/prctl.h>

#include "workload.h"

static void *volatile reply;

FRAME static void serve(double seconds)
{
	reply = malloc(100);
	free(reply);
	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		SPIN(2000);
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? atol(argv[1]) : 0;
	int pause = argc > 3 ? atoi(argv[3]) : 0, status = argc > 4 ? atoi(argv[4]) : 0;

	say_ready();
	for (long served = 0; !count || served < count; served++) {
		serve(seconds_argument(argc, argv, 2) / 1e6);
		if (pause)
			usleep((unsigned)pause);
	}
	prctl(PR_SET_DUMPABLE, 0);
	return status < 0 ? raise(-status) : status;
}
