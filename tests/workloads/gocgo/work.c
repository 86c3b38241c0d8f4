#include "../workload.h"

void workInGo(void);
void work_in_c(void);

FRAME static void spin_in_c(void)
{
	SPIN(500000);
}

void work_in_c(void)
{
	spin_in_c();
	workInGo();
	KEEP_FRAME();
}
