/* Rényi accounting of the sampled Gaussian mechanism, and the secret sampling that it assumes. */
#include "learning/privacy/accountant.h"

#include <math.h>

#include "base/secret.h"

enum {
    TENTHS = 99,        /* the orders 1.1 to 10.9 */
    WHOLE = 53,         /* 11 to 63; the rest start at 64, and double with every fourth */
    MOST_POINTS = 20000 /* of one integral */
};

#define TAIL 12.0 /* deviations, beyond which a Gaussian has no mass that a double could see */
#define NEGLIGIBLE_GAP (TAIL * TAIL / 2)
#define MOST_NOISE 1e6

static double order_at(int index) {
    if (index < TENTHS)
        return 1 + (index + 1) / 10.0;
    if (index < TENTHS + WHOLE)
        return 11 + index - TENTHS;
    return round(64 * exp2((index - TENTHS - WHOLE) / 4.0));
}

/* log(exp(a) + exp(b)) */
static double log_sum(double a, double b) {
    double larger = a > b ? a : b, gap = fabs(a - b);
    return gap > NEGLIGIBLE_GAP ? larger : larger + log1p(exp(-gap));
}

/* With q the rate and s the noise, the divergence of order a is log E[r(t)^a] / (a - 1), where t is
 * standard normal and r(t) = 1 - q + q exp(t/s - 1/(2 s^2)) is the ratio of the densities with and
 * without one unit (Mironov, Talwar and Zhang, 2019). This gives the logarithm.
 *
 * The integrand has its mass between 0 and a/s, and no singularity within pi s of the real line, so
 * at this spacing the trapezoid rule is exact to rounding, for whole and fractional
 * orders alike. */
static double poisson_moment(double rate, double noise, double order) {
    double spacing = fmin(1, noise) / 2, points = (order / noise + 2 * TAIL) / spacing;
    if (!(points <= MOST_POINTS))
        return INFINITY;
    double left_out = log1p(-rate), taken = log(rate) - 1 / (2 * noise * noise);
    double moment = -INFINITY, mass = -INFINITY;
    for (int i = 0; i <= (int)points; i++) {
        double t = i * spacing - TAIL;
        moment = log_sum(moment, order * log_sum(left_out, taken + t / noise) - t * t / 2);
        mass = log_sum(mass, -t * t / 2);
    }
    return fmax(0, moment - mass);
}

/* In a sample of fixed size, a unit takes another's place, so it can move the sum by twice the
 * clip. The step is then no easier to tell from its neighbour, in either direction, than the
 * Poisson one with half the noise is in its worse direction (Dong, Roth and Su, 2022, on
 * subsampling). The moment of that symmetric pair is 1 + E[(r^a - r)(1 - r^-a)] over the t at which
 * r > 1.
 *
 * Those start at t0 = 1/(2s). With t = t0 + c log(1 + exp(u)) the integrand is smooth and vanishes
 * at both ends, so the trapezoid rule over u is exact to rounding again. */
static double fixed_size_moment(double rate, double noise, double order) {
    const double first = -14, spacing = 0.25;
    double s = noise / 2, scale = fmin(1, s);
    double points = ((order / s + TAIL) / scale - first) / spacing;
    if (!(points <= MOST_POINTS))
        return INFINITY;
    double integral = -INFINITY;
    for (int i = 0; i <= (int)points; i++) {
        double u = first + i * spacing, past = scale * log_sum(0, u), t = 1 / (2 * s) + past;
        double log_r =
            past < s ? log1p(rate * expm1(past / s)) : log_sum(log1p(-rate), log(rate) + past / s);
        double excess = order * log_r + log(expm1((1 - order) * log_r) * expm1(-order * log_r));
        integral = log_sum(integral, excess - t * t / 2 - log_sum(0, -u));
    }
    return log_sum(0, integral + log(scale * spacing / sqrt(2 * M_PI)));
}

/* The divergence without sampling is an upper bound, which serves where an integral would take too
 * many points. */
static double divergence(sheaf_subsampling sampling, double noise, double order) {
    const double rounding = 1e-14; /* added, so that rounding never understates the cost */
    double unsampled = order / (2 * noise * noise);
    if (sampling.rate == 1)
        return unsampled;
    double moment =
        (sampling.is_fixed_size ? fixed_size_moment : poisson_moment)(sampling.rate, noise, order);
    return fmin(unsampled, (moment + rounding) / (order - 1));
}

void sheaf_renyi_curve_fill(sheaf_renyi_curve *curve, sheaf_subsampling sampling,
                            double noise_multiplier) {
    for (int i = 0; i < SHEAF_RENYI_ORDERS; i++)
        curve->divergences[i] =
            noise_multiplier > 0 ? divergence(sampling, noise_multiplier, order_at(i)) : INFINITY;
}

void sheaf_renyi_curve_add(sheaf_renyi_curve *total, const sheaf_renyi_curve *step, double steps) {
    for (int i = 0; steps > 0 && i < SHEAF_RENYI_ORDERS; i++)
        total->divergences[i] += steps * step->divergences[i];
}

/* The conversion of Balle et al. (2020), at the best order. */
double sheaf_renyi_epsilon(const sheaf_renyi_curve *total, double delta) {
    if (total->divergences[0] == 0)
        return 0;
    double least = INFINITY;
    for (int i = 0; i < SHEAF_RENYI_ORDERS; i++) {
        double order = order_at(i);
        least = fmin(least, total->divergences[i] + log1p(-1 / order) -
                                (log(delta) + log(order)) / (order - 1));
    }
    return fmax(0, least);
}

static double epsilon_of(sheaf_subsampling sampling, double noise, uint64_t steps, double delta) {
    sheaf_renyi_curve step, total = {0};
    sheaf_renyi_curve_fill(&step, sampling, noise);
    sheaf_renyi_curve_add(&total, &step, (double)steps);
    return sheaf_renyi_epsilon(&total, delta);
}

static sheaf_status check_probabilities(double sampling_rate, double delta) {
    if (!(sampling_rate > 0 && sampling_rate <= 1))
        return sheaf_fail(SHEAF_INVALID, "a sampling rate is in (0, 1], but this is %g",
                          sampling_rate);
    if (!(delta > 0 && delta < 1))
        return sheaf_fail(SHEAF_INVALID, "delta is in (0, 1), but this is %g", delta);
    return SHEAF_OK;
}

sheaf_status sheaf_privacy_epsilon(double sampling_rate, double noise_multiplier, uint64_t steps,
                                   double delta, double *out) {
    SHEAF_TRY(check_probabilities(sampling_rate, delta));
    if (!(noise_multiplier >= 0 && isfinite(noise_multiplier)))
        return sheaf_fail(SHEAF_INVALID,
                          "a noise multiplier is finite and not negative, but this is %g",
                          noise_multiplier);
    *out = epsilon_of((sheaf_subsampling){.rate = sampling_rate}, noise_multiplier, steps, delta);
    return SHEAF_OK;
}

sheaf_status sheaf_renyi_noise(sheaf_subsampling sampling, double epsilon, uint64_t steps,
                               double delta, double *out) {
    SHEAF_TRY(check_probabilities(sampling.rate, delta));
    if (!(epsilon > 0 && isfinite(epsilon)))
        return sheaf_fail(SHEAF_INVALID, "epsilon is finite and positive, but this is %g", epsilon);
    double least = epsilon_of(sampling, MOST_NOISE, steps, delta);
    if (least > epsilon)
        return sheaf_fail(SHEAF_INVALID,
                          "an epsilon of %g is out of reach: a noise multiplier of %g gives %g; "
                          "raise epsilon or delta, or take fewer steps",
                          epsilon, MOST_NOISE, least);
    double too_little = 1 / MOST_NOISE, enough = steps ? MOST_NOISE : 0;
    while (enough > too_little * (1 + 1e-6)) {
        double middle = sqrt(too_little * enough);
        if (epsilon_of(sampling, middle, steps, delta) <= epsilon)
            enough = middle;
        else
            too_little = middle;
    }
    *out = enough;
    return SHEAF_OK;
}

sheaf_status sheaf_privacy_noise(double sampling_rate, double epsilon, uint64_t steps, double delta,
                                 double *out) {
    return sheaf_renyi_noise((sheaf_subsampling){.rate = sampling_rate}, epsilon, steps, delta,
                             out);
}

/* Poisson sampling that nobody can predict or repeat. */
sheaf_status sheaf_privacy_sample(double sampling_rate, size_t population, size_t *chosen,
                                  size_t *count) {
    if (!(sampling_rate >= 0 && sampling_rate <= 1))
        return sheaf_fail(SHEAF_INVALID, "a sampling rate is in [0, 1], but this is %g",
                          sampling_rate);
    uint8_t key[SHEAF_KEY_SIZE];
    SHEAF_TRY(sheaf_secret_key(key));
    sheaf_secret_stream stream;
    sheaf_secret_open(&stream, key, 0, 0);
    *count = 0;
    for (size_t i = 0; i < population; i++)
        if (sheaf_secret_uniform(&stream) < sampling_rate)
            chosen[(*count)++] = i;
    return SHEAF_OK;
}
