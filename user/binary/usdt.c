#include "binary/usdt.h"

#include "binary/idioms.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

struct usdt_argument parse_usdt_argument(const char *text)
{
	char *end;
	long size = strtol(text, &end, 10);

	if (*end != '@' || !size || size < -8 || size > 8)
		return (struct usdt_argument){{OPERAND_NONE}};
	return (struct usdt_argument){parse_assembler_operand(end + 1), labs(size), size < 0};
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

	while (in.size && file->is_native) {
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
