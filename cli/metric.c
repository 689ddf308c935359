#include "cli/metric.h"

const sheaf_value *sheaf_metric_scalar(const sheaf_value *object, const char *name) {
    const sheaf_value *field = object && name ? sheaf_value_field(object, name) : NULL;
    return field && sheaf_value_kind(field) == SHEAF_TENSOR && !sheaf_value_rank(field) ? field
                                                                                        : NULL;
}

bool sheaf_metric_number(const sheaf_value *object, const char *name, double *out) {
    const sheaf_value *field = sheaf_metric_scalar(object, name);
    if (!field)
        return false;
    const void *element = sheaf_value_elements(field);
    switch (sheaf_value_dtype(field)) {
    case SHEAF_FLOAT32:
        *out = *(const float *)element;
        return true;
    case SHEAF_FLOAT64:
        *out = *(const double *)element;
        return true;
    case SHEAF_INT64:
        *out = (double)*(const int64_t *)element;
        return true;
    default:
        return false;
    }
}

sheaf_string sheaf_metric_text(const sheaf_value *object, const char *name) {
    const sheaf_value *field = sheaf_metric_scalar(object, name);
    bool is_text = field && sheaf_value_dtype(field) == SHEAF_STR;
    return is_text ? *(const sheaf_string *)sheaf_value_elements(field) : (sheaf_string){"", 0};
}
