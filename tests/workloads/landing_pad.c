/* Starts as glibc does where branches are checked: the unwind data marks the root a little late. */
__asm__(".globl _start\n"
	".type _start, @function\n"
	"_start:\n"
	"	.cfi_startproc\n"
	"	endbr64\n"
	"	.cfi_undefined rip\n"
	"	mov $60, %eax\n"
	"	xor %edi, %edi\n"
	"	syscall\n"
	"	.cfi_endproc\n"
	".size _start, . - _start\n");
