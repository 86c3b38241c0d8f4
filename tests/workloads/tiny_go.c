/*
 * Not a workload but a seed for fuzzing: the smallest file that passes for Go, with a type, and one
 * function that has an inlined call. In a real Go program, few edits hit the table's structure.
 */
#include <stddef.h>
#include <stdint.h>

void _start(void);

void _start(void)
{
	__asm__ volatile(".fill 32, 1, 0x90");
}

struct table {
	uint64_t header[9];
	char names[32], files[8];
	uint32_t units[2];
	uint8_t values[16];
	uint32_t functions[22], inlined[4];
};

#define AT(member) offsetof(struct table, member)

__attribute__((section(".gopclntab"))) const struct table table = {
	{0x08010000fffffff1, 1, 1, 0, AT(names), AT(units), AT(files), AT(values), AT(functions)},
	"runtime.systemstack\0main.inner",
	"main.go",
	{0},
	{0, 2, 8, 16, 24, 0, 0, 8, 2, 16, 1, 8, 0},
	{0, 16, 32, 0, 0, 0, 0, 0, 1, 1, 1, 3, 0, 1, 4 << 24 | 2 << 8, 0, 0, 6, 0, 0, 0, 0},
	{0, 20, 2, 1},
};

static const struct type {
	uint32_t fields[10], name_offset, pointer_offset;
	char name[16];
} type = {.name_offset = offsetof(struct type, name), .name = "\0\7*main.T"};

__attribute__((section(".noptrdata"))) const void *module[56] = {
	&table, table.names, [22] = (const void *)_start, [37] = &type, [40] = table.inlined};
