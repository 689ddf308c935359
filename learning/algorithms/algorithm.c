#include "learning/algorithms/algorithm.h"

#include "learning/algorithms/gan.h"
#include "learning/algorithms/round_program.h"
#include "learning/algorithms/variants.h"
#include "learning/programs/program.h"

#define AVERAGING sheaf_averaging_initialize, sheaf_averaging_next

static const sheaf_algorithm algorithms[] = {
    {{"fedavg", SHEAF_WORDS("name")}, AVERAGING, &sheaf_fedavg, NULL},
    {{"fedprox", SHEAF_WORDS("name", "mu")}, AVERAGING, &sheaf_fedprox, sheaf_read_fedprox},
    {{"fedsgd", SHEAF_WORDS("name")}, AVERAGING, &sheaf_fedsgd, sheaf_read_fedsgd},
    {{"scaffold", SHEAF_WORDS("name")}, AVERAGING, &sheaf_scaffold, NULL},
    {{"fedrecon", SHEAF_WORDS("name", "local", "split", SHEAF_LOCAL_CONFIG_KEYS)},
     AVERAGING,
     &sheaf_fedrecon,
     sheaf_read_fedrecon},
    {{"gan", SHEAF_WORDS("name", "variant")}, AVERAGING, &sheaf_fedavg, sheaf_read_gan},
};

sheaf_status sheaf_algorithm_read(sheaf_json place, sheaf_train_config *config) {
    size_t row;
    if (!config->variant)
        config->variant = &sheaf_fedavg;
    if (sheaf_is_program(place))
        return sheaf_read_round_program(place, config);
    sheaf_catalog catalog = SHEAF_CATALOG("name", algorithms);
    catalog.other_key = "program";
    SHEAF_TRY(sheaf_catalog_find(catalog, place, &row));
    config->algorithm = &algorithms[row];
    if (config->algorithm->variant != &sheaf_fedavg) {
        if (config->update)
            return sheaf_json_fail(
                place, "%s has a client update of its own; with client.update, take fedavg",
                config->algorithm->entry.name);
        config->variant = config->algorithm->variant;
    }
    return config->algorithm->read ? config->algorithm->read(place, config) : SHEAF_OK;
}
