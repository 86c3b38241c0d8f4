#include "analysis/noise.h"

#include <math.h>

static double deviance_term(double seen, double expected)
{
	return seen > 0 ? seen * log(seen / expected) : 0;
}

/*
 * The counts are taken as Poisson. Given their sum, each sample then falls to one side or the other
 * as a coin would, weighted by how densely each side was sampled, so this is a binomial tail. The
 * normal tail at the root of the deviance, taken one sample short, is never below the exact one.
 */
double chance_of_excess(struct estimate larger, struct estimate smaller)
{
	double count = larger.value / larger.per_sample;
	double all = count + smaller.value / smaller.per_sample;
	double odds = smaller.per_sample / (smaller.per_sample + larger.per_sample);
	double seen = count - 1;

	if (seen <= all * odds)
		return 1;

	double half_deviance =
		deviance_term(seen, all * odds) + deviance_term(all - seen, all * (1 - odds));

	return erfc(sqrt(fmax(half_deviance, 0))) / 2;
}
