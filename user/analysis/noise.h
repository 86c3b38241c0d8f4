/* Telling a real difference between two sampled figures from the luck of sampling. */
#pragma once

/* A figure that was found by counting samples. */
struct estimate {
	double value;
	double per_sample; /* what one more sample would have added; above 0 */
};

/*
 * If both measure the same thing: the chance that `larger` comes out at least this far above
 * `smaller`. It errs on the high side, for few samples as for many.
 */
double chance_of_excess(struct estimate larger, struct estimate smaller);
