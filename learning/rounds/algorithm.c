#include "learning/rounds/algorithm.h"

#include "learning/rounds/variants.h"

#define AVERAGING sheaf_averaging_initialize, sheaf_averaging_next

static const sheaf_algorithm algorithms[] = {
    {{"fedavg", SHEAF_WORDS("name")}, AVERAGING, &sheaf_fedavg, NULL},
    {{"fedprox", SHEAF_WORDS("name", "mu")}, AVERAGING, &sheaf_fedprox, sheaf_read_fedprox},
    {{"fedsgd", SHEAF_WORDS("name")}, AVERAGING, &sheaf_fedsgd, sheaf_read_fedsgd},
    {{"scaffold", SHEAF_WORDS("name")}, AVERAGING, &sheaf_scaffold, NULL},
    {{"fedrecon", SHEAF_WORDS("name", "local", "split", SHEAF_PRACTICE_KEYS)},
     AVERAGING,
     &sheaf_fedrecon,
     sheaf_read_fedrecon},
};

sheaf_status sheaf_algorithm_read(sheaf_json place, sheaf_recipe *recipe) {
    size_t row;
    SHEAF_TRY(sheaf_refuse_keys(place, SHEAF_WORDS("program")));
    SHEAF_TRY(
        sheaf_catalog_find(SHEAF_CATALOG("name", algorithms, SHEAF_WORDS(NULL)), place, &row));
    recipe->algorithm = &algorithms[row];
    if (!recipe->variant)
        recipe->variant = recipe->algorithm->variant;
    return recipe->algorithm->read ? recipe->algorithm->read(place, recipe) : SHEAF_OK;
}
