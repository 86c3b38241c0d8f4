/* forks COUNT [PROGRAM ARGS]: brief processes, one after another. Each runs PROGRAM, if given. */
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

static FRAME void in_child(char **command)
{
	SPIN(100000);
	if (*command)
		execv(*command, command);
	_exit(0);
}

int main(int argc, char **argv)
{
	say_ready();
	for (long left = (long)seconds_argument(argc, argv, 1); argc > 1 && left > 0; left--) {
		if (!fork())
			in_child(argv + 2);
		wait(NULL);
	}
	return 0;
}
