#include "binary/usdt.h"

#include <ctype.h>
#include <errno.h>

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

/* By any of its names but those of a high byte. REGISTER_COUNT if it is none. */
static enum machine_register register_named(const char *name, size_t size)
{
	static const char *const names[REGISTER_R8][4] = {
		{"rax", "eax", "ax", "al"},  {"rdx", "edx", "dx", "dl"},
		{"rcx", "ecx", "cx", "cl"},  {"rbx", "ebx", "bx", "bl"},
		{"rsi", "esi", "si", "sil"}, {"rdi", "edi", "di", "dil"},
		{"rbp", "ebp", "bp", "bpl"}, {"rsp", "esp", "sp", "spl"},
	};
	char *end;

	for (enum machine_register number = 0; number < REGISTER_R8; number++)
		for (size_t i = 0; i < ARRAY_SIZE(*names); i++)
			if (size == strlen(names[number][i]) &&
			    !memcmp(name, names[number][i], size))
				return number;
	if (size < 2 || *name != 'r' || !isdigit((u8)name[1]))
		return REGISTER_COUNT;

	unsigned long number = strtoul(name + 1, &end, 10);
	bool is_whole = end == name + size || (end + 1 == name + size && strchr("dwb", *end));

	return is_whole && number >= REGISTER_R8 && number <= REGISTER_R15 ? number
									   : REGISTER_COUNT;
}

/* Intel's syntax has no % and no $. */
static struct operand parse_place(const char *text)
{
	char *end;

	text += *text == '%' || *text == '$';
	errno = 0;

	long number = strtol(text, &end, 0);
	size_t rest = strlen(end);
	bool is_memory = rest > 3 && end[0] == '(' && end[1] == '%' && end[rest - 1] == ')';
	enum machine_register base =
		is_memory ? register_named(end + 2, rest - 3) : register_named(text, strlen(text));

	if (errno || number != (i32)number)
		return (struct operand){OPERAND_NONE};
	if (end != text && !rest)
		return (struct operand){OPERAND_CONSTANT, .offset = (i32)number};
	if (base == REGISTER_COUNT)
		return (struct operand){OPERAND_NONE};
	return (struct operand){is_memory ? OPERAND_MEMORY : OPERAND_REGISTER, base, (i32)number};
}

struct usdt_argument parse_usdt_argument(const char *text)
{
	char *end;
	long size = strtol(text, &end, 10);

	if (*end != '@' || !size || size < -8 || size > 8)
		return (struct usdt_argument){{OPERAND_NONE}};
	return (struct usdt_argument){parse_place(end + 1), labs(size), size < 0};
}

static void parse_arguments(struct usdt *usdt, const char *text)
{
	auto_free char *copy = xstrdup(text);
	char *rest;

	for (char *word = strtok_r(copy, " ", &rest);
	     word && usdt->argument_count < MAX_USDT_ARGUMENTS; word = strtok_r(NULL, " ", &rest))
		usdt->arguments[usdt->argument_count++] = parse_usdt_argument(word);
}

void visit_usdts(const struct elf_file *file, const char *provider, usdt_visitor *visit,
		 void *context)
{
	const struct elf_section *base = elf_file_section(file, ".stapsdt.base");
	struct bytes in = elf_section_bytes(elf_file_section(file, ".note.stapsdt"));

	while (in.size && file->is_x86_64) {
		u64 owner_size = bytes_u32(&in), size = bytes_u32(&in);
		bool has_type = bytes_u32(&in) == NOTE_TYPE;
		struct bytes owner = bytes_take(&in, align_up(owner_size, 4));
		struct bytes note = bytes_take(&in, align_up(size, 4));
		struct usdt usdt = {.address = bytes_u64(&note)};
		/* Prelinking moves a file's contents, and leaves its notes as they were. */
		u64 old_base = bytes_u64(&note), moved = base ? base->header.sh_addr - old_base : 0;

		usdt.semaphore = bytes_u64(&note);
		usdt.provider = bytes_string(&note);
		usdt.name = bytes_string(&note);

		const char *arguments = bytes_string(&note);

		/* Linkers leave the probes of code that they dropped at address 0. */
		if (!has_type || !bytes_start_with(owner, NOTE_OWNER, sizeof(NOTE_OWNER)) ||
		    note.failed || !usdt.address || strcmp(usdt.provider, provider) != 0)
			continue;
		moved = old_base ? moved : 0;
		usdt.address += moved;
		usdt.semaphore += usdt.semaphore ? moved : 0;
		parse_arguments(&usdt, arguments);
		visit(context, &usdt);
	}
}
