#include "collect/program_fallback.h"

#include <errno.h>

#include "base/text.h"

#define ENOTSUPP 524 /* the kernel's own, which its JIT lets out */

void refusal_read_warning(struct refusal *refusal, const char *warning)
{
	if (!*refusal->program && strstr(warning, "failed"))
		sscanf(warning, "libbpf: prog '%63[^']", refusal->program);
}

/* ENOSPC is of the verifier's log, which a long refusal fills. */
static bool means_unsupported(int error)
{
	return error == EINVAL || error == EACCES || error == E2BIG || error == ENOSPC ||
	       error == EOPNOTSUPP || error == ENOTSUPP;
}

bool fall_back(struct optional_parts *parts, const struct optional_parts *wanted,
	       const struct refusal *refusal)
{
	if (!*refusal->program || !means_unsupported(refusal->error))
		return false;
	for (const struct bpf_part **part = parts->list; part < parts->list + MAX_BPF_PARTS;
	     part++) {
		if (*part && (*part)->is_optional &&
		    is_listed((*part)->programs, refusal->program)) {
			*part = NULL;
			return true;
		}
	}
	if (parts->probes_sleep && !strcmp(refusal->program, "take_hit")) {
		parts->probes_sleep = false;
	} else if (parts->unwind_in_bpf && !parts->must_unwind_in_bpf) {
		/* The others hold the unwinder too, and may have been refused only for that. */
		*parts = *wanted;
		parts->unwind_in_bpf = false;
	} else {
		return false;
	}
	return true;
}
