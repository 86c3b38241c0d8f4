/* The labels of profbpf.h. */
#include "features/labels/hooks.h"

#define OWN_NOTE "profbpf"
#define OWN_NOTE_TYPE 1

/* The note holds the distance to a function that returns the variable's address. */
static void find(struct label_search *search)
{
	const struct elf_file *file = search->file;
	auto_buffer struct buffer storage = {0};
	u64 address = file->is_native ? elf_file_find_note(file, OWN_NOTE, OWN_NOTE_TYPE) : 0;
	struct bytes note = elf_file_read(file, address, address ? sizeof(u32) : 0, &storage);
	struct tls_access variable;

	if (!note.size)
		return;
	search->has_own_set = true;
	if (thread_local_by_code(file, address + bytes_int(&note, sizeof(u32)), &variable)) {
		add_label_source(search, (struct label_source){variable.location, variable.model,
							       LABELS_OWN});
	} else {
		free(search->detection->refusal);
		search->detection->refusal =
			xstrdup("its linker reaches thread-local variables in an unknown way");
	}
}

const struct label_hooks sdk_labels = {"profbpf.h", find};
