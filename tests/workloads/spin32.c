/* A 32-bit program that needs no 32-bit C library. */
void _start(void);

void _start(void)
{
	for (volatile int i = 0; i < 200000000; i++)
		;
	__asm__ volatile("int $0x80" : : "a"(1), "b"(0)); /* exit(0) */
}
