#include "binary/usdt.h"

#include "binary/idioms.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

/* Words such as "-4@%esi", "8@16(%rsp)" or "4@$7". */
static void parse_arguments(struct usdt *usdt, const char *text)
{
	auto_free char *copy = xstrdup(text);
	char *rest, *end;

	for (char *word = strtok_r(copy, " ", &rest);
	     word && usdt->argument_count < MAX_USDT_ARGUMENTS; word = strtok_r(NULL, " ", &rest)) {
		struct operand *argument = &usdt->arguments[usdt->argument_count++];
		long size = strtol(word, &end, 10);

		if (*end == '@' && size && size >= -8 && size <= 8)
			*argument = parse_assembler_operand(end + 1);
	}
}

struct usdt usdts_of(const struct elf_file *file)
{
	return (struct usdt){
		.rest = elf_section_bytes(file->is_native ? elf_file_section(file, ".note.stapsdt")
							  : NULL),
		.base = elf_file_section(file, ".stapsdt.base")};
}

bool usdt_next(struct usdt *usdt, const char *provider)
{
	while (usdt->rest.size) {
		struct elf_note note = elf_note_read(&usdt->rest);
		struct bytes *fields = &note.contents;

		*usdt = (struct usdt){
			.address = bytes_u64(fields), .rest = usdt->rest, .base = usdt->base};

		/* Prelinking moves a file's contents, and leaves its notes as they were. */
		u64 old_base = bytes_u64(fields);
		u64 moved = usdt->base && old_base ? usdt->base->header.sh_addr - old_base : 0;

		usdt->semaphore = bytes_u64(fields);
		usdt->provider = bytes_string(fields);
		usdt->name = bytes_string(fields);
		parse_arguments(usdt, bytes_string(fields));
		/* Linkers leave the probes of code that they dropped at address 0. */
		if (note.type != NOTE_TYPE ||
		    !bytes_start_with(note.owner, NOTE_OWNER, sizeof(NOTE_OWNER)) ||
		    fields->failed || !usdt->address || strcmp(usdt->provider, provider) != 0)
			continue;
		usdt->address += moved;
		usdt->semaphore += usdt->semaphore ? moved : 0;
		return true;
	}
	return false;
}
