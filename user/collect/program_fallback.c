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

bool fall_back(struct program_options *options, const struct program_options *wanted,
	       const struct refusal *refusal)
{
	if (!*refusal->program || !means_unsupported(refusal->error))
		return false;
	for (const struct bpf_part **part = options->parts; part < options->parts + MAX_BPF_PARTS;
	     part++) {
		if (*part && (*part)->is_optional &&
		    is_listed((*part)->programs, refusal->program)) {
			*part = NULL;
			return true;
		}
	}
	if (options->probes_sleep && !strcmp(refusal->program, "take_hit")) {
		options->probes_sleep = false;
	} else if (options->unwinder == UNWINDER_AUTO) {
		/* The others hold the unwinder too, and may have been refused only for that. */
		*options = *wanted;
		options->unwinder = UNWINDER_USER;
	} else {
		return false;
	}
	return true;
}
