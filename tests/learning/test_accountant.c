/* The Rényi accountant, against reference values and closed forms. */
#include <math.h>

#include "learning/privacy/accountant.h"
#include "tests/support/check.h"

static double epsilon_of(double rate, double noise, uint64_t steps, double delta) {
    double epsilon;
    assert_ok(sheaf_privacy_epsilon(rate, noise, steps, delta, &epsilon));
    return epsilon;
}

/* From the tests of Opacus and TensorFlow Privacy. */
static void matches_the_reference_values(void **state) {
    (void)state;
    assert_near(epsilon_of(0.04, 1.5, 2250, 1e-5) / 7.32911, 1, 1e-4);
    assert_near(epsilon_of(0.0025, 1.3, 6000, 1e-5) / 0.724223, 1, 1e-4);
    assert_near(epsilon_of(0.001, 1.0, 30000, 1e-7) / 1.41550, 1, 1e-4);
}

/* At a whole order the moment is a binomial sum, which shares nothing with the integral. */
static double binomial_divergence(double rate, double noise, int order) {
    long double moment = 0;
    for (int k = 0; k <= order; k++)
        moment +=
            expl(lgammal(order + 1) - lgammal(k + 1) - lgammal(order - k + 1) + k * logl(rate) +
                 (order - k) * log1pl(-rate) + (long double)(k * k - k) / (2 * noise * noise));
    return (double)(logl(moment) / (order - 1));
}

static void whole_orders_match_their_closed_form(void **state) {
    (void)state;
    const double rates[] = {1e-4, 0.01, 0.5, 0.999}, noises[] = {0.4, 1, 3, 50};
    const int orders[][2] = {{9, 2}, {59, 7}, {99, 11}, {128, 40}}; /* an index, and its order */
    for (size_t i = 0; i < 16; i++) {
        sheaf_renyi_curve curve;
        sheaf_renyi_curve_fill(&curve, (sheaf_subsampling){.rate = rates[i / 4]}, noises[i % 4]);
        for (size_t j = 0; j < 4; j++) {
            double exact = binomial_divergence(rates[i / 4], noises[i % 4], orders[j][1]);
            double found = curve.divergences[orders[j][0]];
            assert_that(found >= exact * (1 - 1e-12));
            assert_that(found <= exact * (1 + 1e-9) + 1e-13);
        }
    }
}

/* The definition, by the midpoint rule on a fine grid: each privacy loss of the Poisson pair with
 * half the noise, and its mirror image. */
static double symmetric_divergence(double rate, double noise, double order) {
    const double spacing = 2e-4;
    double s = noise / 2, moment = 1;
    for (int i = 0; i < (int)((order / s + 12) / spacing); i++) {
        double t = 1 / (2 * s) + (i + 0.5) * spacing;
        double r = 1 - rate + rate * exp(t / s - 1 / (2 * s * s));
        moment += (pow(r, order) + pow(r, 1 - order) - 1 - r) * exp(-t * t / 2) * spacing /
                  sqrt(2 * M_PI);
    }
    return fmin(log(moment) / (order - 1), order / (2 * noise * noise));
}

static void a_sample_of_fixed_size_costs_its_symmetric_pair(void **state) {
    (void)state;
    const double rates[] = {0.001, 0.05, 0.4}, noises[] = {1.5, 4, 30};
    for (size_t i = 0; i < 9; i++) {
        sheaf_renyi_curve curve;
        sheaf_renyi_curve_fill(&curve, (sheaf_subsampling){rates[i / 3], true}, noises[i % 3]);
        for (int index = 4; index < 80; index += 35) {
            double exact = symmetric_divergence(rates[i / 3], noises[i % 3], 1.1 + index / 10.0);
            assert_near(curve.divergences[index] / exact, 1, 1e-3);
        }
    }
}

static void more_noise_never_costs_more(void **state) {
    (void)state;
    double last = epsilon_of(0.1, 0, 10, 1e-5);
    assert_that(isinf(last));
    for (int power = -12; power < 20; power++) {
        double epsilon = epsilon_of(0.1, exp2(power), 10, 1e-5);
        assert_that(epsilon >= 0 && epsilon <= last);
        assert_that(epsilon <= epsilon_of(1, exp2(power), 10, 1e-5));
        last = epsilon;
    }
    assert_that(epsilon_of(0.1, 0, 0, 1e-5) == 0);
}

static void finds_the_least_noise_for_a_target(void **state) {
    (void)state;
    double noise;
    assert_ok(sheaf_privacy_noise(0.04, 7.32911, 2250, 1e-5, &noise));
    assert_near(noise, 1.5, 1e-4);
    assert_ok(sheaf_privacy_noise(1, 0.5, 3, 1e-6, &noise));
    assert_that(epsilon_of(1, noise, 3, 1e-6) <= 0.5);
    assert_that(epsilon_of(1, noise * (1 - 1e-5), 3, 1e-6) > 0.5);
    assert_error(sheaf_privacy_noise(1, 1e-9, 1, 1e-9, &noise), SHEAF_INVALID, "out of reach");
}

static void refuses_what_is_out_of_range(void **state) {
    (void)state;
    double out;
    size_t count;
    assert_error(sheaf_privacy_epsilon(0, 1, 1, 0.1, &out), SHEAF_INVALID, "sampling rate");
    assert_error(sheaf_privacy_epsilon(NAN, 1, 1, 0.1, &out), SHEAF_INVALID, "sampling rate");
    assert_error(sheaf_privacy_epsilon(1, -1, 1, 0.1, &out), SHEAF_INVALID, "noise multiplier");
    assert_error(sheaf_privacy_epsilon(1, 1, 1, 1, &out), SHEAF_INVALID, "delta");
    assert_error(sheaf_privacy_noise(1, 0, 1, 0.1, &out), SHEAF_INVALID, "epsilon");
    assert_error(sheaf_privacy_sample(1.5, 0, NULL, &count), SHEAF_INVALID, "sampling rate");
}

/* The system keys this, so the margins are of seven deviations and more. */
static void samples_each_unit_on_its_own(void **state) {
    (void)state;
    enum {
        POPULATION = 20,
        DRAWS = 20000
    };
    size_t chosen[POPULATION], count;
    double times[POPULATION] = {0}, spread = 0;
    for (int draw = 0; draw < DRAWS; draw++) {
        assert_ok(sheaf_privacy_sample(0.25, POPULATION, chosen, &count));
        spread += pow((double)count - 5, 2) / DRAWS;
        for (size_t i = 0; i < count; i++)
            times[chosen[i]]++;
    }
    for (size_t i = 0; i < POPULATION; i++)
        assert_near(times[i] / DRAWS, 0.25, 0.025);
    assert_near(spread, POPULATION * 0.25 * 0.75, 0.08);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_the_reference_values),
        cmocka_unit_test(whole_orders_match_their_closed_form),
        cmocka_unit_test(a_sample_of_fixed_size_costs_its_symmetric_pair),
        cmocka_unit_test(more_noise_never_costs_more),
        cmocka_unit_test(finds_the_least_noise_for_a_target),
        cmocka_unit_test(refuses_what_is_out_of_range),
        cmocka_unit_test(samples_each_unit_on_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
